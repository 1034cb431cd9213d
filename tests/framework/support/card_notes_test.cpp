#include <filesystem>

#include <dyseg/framework/support/card_notes.h>
#include <dyseg/framework/support/files.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

std::string file_named(const char* name) {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(cache_folder())) {
    if (entry.path().filename() == name) return entry.path();
  }
  return "";
}

TEST(CardNotes, BelongToOneCardAndOutliveTheProcess) {
  CardNotes("A/../B, cuDNN 9", "own.txt").keep("3 x 3", 12);
  EXPECT_EQ(CardNotes("A/../B, cuDNN 9", "own.txt").find("3 x 3"), 12);
  EXPECT_EQ(CardNotes("A/../B, cuDNN 10", "own.txt").find("3 x 3"), std::nullopt);
  EXPECT_THAT(file_named("own.txt"), HasSubstr("/gpu/A_.._B_cuDNN_9_dyseg_"));
}

TEST(CardNotes, AFileCutAnywhereGivesTheRightNumberOrNone) {
  CardNotes notes("card", "cut.txt");
  notes.keep("first", 123);
  const std::string whole = read_file(file_named("cut.txt"));
  for (size_t length = 0; length < whole.size(); ++length) {
    write_file(file_named("cut.txt"), whole.substr(0, length));
    EXPECT_EQ(CardNotes("card", "cut.txt").find("first"), std::nullopt);
    notes.keep("second", 4);
    EXPECT_EQ(CardNotes("card", "cut.txt").find("first"), std::nullopt);
    EXPECT_EQ(CardNotes("card", "cut.txt").find("second"), 4);
  }
}

TEST(CardNotes, AFileThatCannotBeWrittenIsNamedOnce) {
  CardNotes("card", "blocked").keep("first", 1);
  CardNotes notes("card", "blocked/below.txt");
  EXPECT_THAT(log_of([&] { notes.keep("first", 1); }), HasSubstr("below.txt cannot be written"));
  EXPECT_EQ(log_of([&] { notes.keep("second", 2); }), "");
  EXPECT_EQ(notes.find("second"), 2);
}

}  // namespace
}  // namespace dyseg::test

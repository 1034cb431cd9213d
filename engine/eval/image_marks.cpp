#include <filesystem>
#include <set>

#include <dyseg/engine/eval/evaluation.h>
#include <dyseg/framework/support/output_folder.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

std::set<std::string> all_marks(const Dataset& dataset) {
  std::set<std::string> marks;
  for (const FilePair& files : dataset.listing().pairs) {
    std::error_code ignored;
    FileSum sum;
    sum.add(fmt::format("{} {}", std::filesystem::path(files.image).filename().string(),
                        std::filesystem::file_size(file_of(files.image), ignored)));
    marks.insert(fmt::format("{:08x}", sum.crc));
  }
  return marks;
}

}  // namespace

std::string marks_of_images(const Dataset& dataset) {
  constexpr int64_t kSample = 256;
  const std::set<std::string> marks = all_marks(dataset);
  std::string text;
  for (auto mark = marks.begin(); mark != std::next(marks.begin(), std::min(std::ssize(marks), kSample)); ++mark)
    text += (text.empty() ? "" : " ") + *mark;
  return text;
}

bool has_marked_image(const Dataset& dataset, const std::string& marks) {
  if (marks.empty()) return false;
  const std::set<std::string> own = all_marks(dataset);
  return std::ranges::any_of(split(marks, " "), [&](const std::string& mark) { return own.contains(mark); });
}

}  // namespace dyseg

// A line is "subject = number;". Lines are only appended, so processes can share a file, and one cut short is skipped.
#include <algorithm>
#include <filesystem>
#include <fstream>

#include <dyseg/framework/error.h>
#include <dyseg/framework/support/card_notes.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {

CardNotes::CardNotes(const std::string& identity, const char* file_name) {
  std::string folder = fmt::format("{} dyseg {}", identity, DYSEG_VERSION);
  std::erase(folder, ',');
  std::ranges::replace_if(
      folder, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '.'; }, '_');
  path_ = std::filesystem::path(cache_folder()) / "gpu" / folder / file_name;
  std::ifstream file(path_);
  for (std::string line; std::getline(file, line, ';');) {
    const size_t start = line.rfind('\n') + 1;
    const size_t sign = line.find(" = ", start);
    if (file.eof() || sign == std::string::npos) continue;
    if (const auto number = parse_integer(line.substr(sign + 3))) numbers_[line.substr(start, sign - start)] = *number;
  }
}

std::optional<int64_t> CardNotes::find(const std::string& subject) const {
  const auto found = numbers_.find(subject);
  return found == numbers_.end() ? std::nullopt : std::optional(found->second);
}

void CardNotes::keep(const std::string& subject, int64_t number) {
  numbers_[subject] = number;
  if (!writable_) return;
  try {
    std::filesystem::create_directories(std::filesystem::path(path_).parent_path());
    append_to_file(path_, fmt::format("\n{} = {};", subject, number));
  } catch (const std::runtime_error&) {
    writable_ = false;
    log_info("{} cannot be written, so the next run will take a little longer to start. XDG_CACHE_HOME moves it.",
             path_);
  }
}

}  // namespace dyseg

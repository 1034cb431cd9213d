#include <fstream>

#include <opencv2/core.hpp>

#include <dyseg/data/annotations/imported_set.h>
#include <dyseg/data/datasets/class_table.h>
#include <dyseg/data/datasets/mask_folders.h>
#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/sample.h>
#include <dyseg/framework/scopes.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace fs = std::filesystem;
namespace {

constexpr const char* kClassFile = "class_names.txt";

std::string stem_of(fs::path name) { return name.replace_extension(); }

bool have_same_bytes(const std::string& a, const std::string& b) {
  if (fs::file_size(a) != fs::file_size(b)) return false;
  std::ifstream first(a, std::ios::binary);
  std::ifstream second(b, std::ios::binary);
  return std::equal(std::istreambuf_iterator(first), {}, std::istreambuf_iterator(second));
}

void remove_partial_files_under(const fs::path& folder) {
  remove_partial_files(folder);
  std::error_code none;
  for (const auto& entry : fs::recursive_directory_iterator(folder, none)) {
    if (fs::is_directory(entry.symlink_status())) remove_partial_files(entry.path());
  }
}

bool holds(const std::string& mask, const cv::Mat& ids) {
  try {
    const cv::Mat stored = read_label(mask);
    return stored.size() == ids.size() && cv::countNonZero(stored != ids) == 0;
  } catch (const DataFault&) {
    return false;
  }
}

}  // namespace

ImportedSet::ImportedSet(const ImportOptions& options, Remarks& remarks)
    : folder_(options.output),
      remarks_(remarks),
      files_(folder_, OutputFolder::Edits::Stay),
      splits_(read_splits(folder_)) {
  if (fs::exists(folder_ / kClassFile)) {
    const std::vector<TextLine> lines = read_lines(folder_ / kClassFile, {.can_name_encoding = false});
    for (const TextLine& line : lines) saved_classes_.push_back(line.text);
    classes_ = ClassTable::parse(lines, folder_ / kClassFile).names;
  }
  remove_partial_files(folder_);
  for (const char* part : {"images", "labels"}) remove_partial_files_under(folder_ / part);
  has_own_classes_ = !classes_.empty();
  if (classes_.empty()) classes_.emplace_back(kBackgroundLabel);
  if (!fs::is_directory(folder_ / "images")) return;
  for (const std::string& path : images_under(folder_ / "images"))
    earlier_[stem_of(relative_to(path, folder_ / "images"))] = path;
}

void ImportedSet::add_classes(const std::vector<std::string>& names, const std::string& source, bool with_background) {
  if (with_background && !has_own_classes_ && classes_.size() == 1) classes_[0] = names.at(0);
  std::vector<uint16_t> ids(names.size());
  std::ranges::transform(names, ids.begin(), [&](const std::string& name) { return id_of(name, true); });
  std::erase_if(ids, [](uint16_t id) { return id == 0 || id == 255; });
  if (!std::ranges::is_sorted(ids))
    remarks_.add(
        "Classes are listed in another order than in class_names.txt, whose ids hold. They are matched by name.",
        source);
}

uint16_t ImportedSet::id_of(const std::string& name, bool is_listed) {
  constexpr uint16_t kIgnored = 255;
  if (name == kIgnoredLabel) return kIgnored;
  auto known = std::ranges::find(classes_, name);
  if (known == classes_.end() && is_background_name(name)) known = std::ranges::find_if(classes_, is_background_name);
  if (known != classes_.end()) return static_cast<uint16_t>(known - classes_.begin());
  if (is_background_name(name)) return 0;
  if (classes_.size() >= kIgnored)
    throw InputError("'{}' would be class {}, and the limit is {}", name, classes_.size(), kIgnored - 1);
  const std::string similar = is_listed || parse_integer(name) ? "" : suggest(name, classes_);
  log_line(similar.empty() ? LogLevel::Info : LogLevel::Warning,
           fmt::format("Class {} is '{}'.{}", classes_.size(), name, similar));
  classes_.push_back(name);
  save_classes();
  return static_cast<uint16_t>(classes_.size() - 1);
}

void ImportedSet::save_classes() {
  if (std::exchange(saved_classes_, classes_) == classes_) return;
  std::string text;
  for (const std::string& name : classes_) text += name + "\n";
  // The masks need this very list, so an edited one may not stay.
  if (fs::exists(folder_ / kClassFile) && !files_.is_own(folder_ / kClassFile))
    files_.note_written(folder_ / kClassFile, {});
  write_file(folder_ / kClassFile, text);
}

/// Its own name if that is free; else with its folders; else below a number.
fs::path ImportedSet::free_name(const Image& image) {
  if (const fs::path within = relative_to(image.file, folder_ / "images");
      earlier_.contains(stem_of(within)) && !taken_.contains(stem_of(within)))
    return within;
  bool met_earlier = false;
  for (int64_t attempt = 0;; ++attempt) {
    fs::path name = attempt == 0   ? image.name.filename()
                    : attempt == 1 ? image.name
                                   : std::to_string(attempt) / image.name;
    if (taken_.contains(stem_of(name))) continue;
    const auto there = earlier_.find(stem_of(name));
    if (there != earlier_.end() && have_same_bytes(there->second, image.file))
      return relative_to(there->second, folder_ / "images");
    if (there == earlier_.end()) {
      if (met_earlier)
        remarks_.add("Other images with these names were imported before. Both are kept, the new ones in folders.",
                     name);
      return name;
    }
    met_earlier = true;
  }
}

void ImportedSet::add(Image image, Split split, const std::function<cv::Mat(cv::Size)>& draw) {
  const fs::path unpacked = folder_ / fmt::format("{}.embedded", kStaging);
  const AtScopeEnd removes([&] { std::remove(unpacked.c_str()); });
  if (image.file.empty()) {
    write_file(image.file = unpacked, image.bytes);
  } else if (!originals_.insert(fs::absolute(image.file).lexically_normal()).second) {
    throw InputError("{} has been annotated already, here or in another file. Import only one of them", image.file);
  }
  if (!is_one_line_of_utf8(image.name.string())) throw InputError("{}: {}", image.file, kUnlistableName);
  const cv::Mat ids = draw(to_cv(RasterReader(image.file).size()));
  const fs::path name = free_name(image);
  const fs::path mask = folder_ / "labels" / (stem_of(name) + ".png");
  if (!earlier_.contains(stem_of(name))) dyseg::copy_file(image.file, folder_ / "images" / name);
  if (!fs::exists(mask) || !holds(mask, ids)) write_label(mask, ids, class_palette(256));
  taken_.insert(stem_of(name));
  if (split != Split::None) splits_[stem_of(name)] = split;
}

int64_t ImportedSet::finish() {
  if (!taken_.empty()) save_classes();
  if (!splits_.empty()) write_splits(folder_, splits_);
  return std::ssize(taken_);
}

}  // namespace dyseg

#include <filesystem>
#include <functional>
#include <set>

#include <dyseg/data/annotations/annotation.h>
#include <dyseg/data/annotations/import.h>
#include <dyseg/data/datasets/text_file.h>
#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/sample.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

namespace fs = std::filesystem;

class ClassList {
 public:
  explicit ClassList(std::string path) : path_(std::move(path)) {
    if (fs::exists(path_)) {
      for (TextLine& line : read_lines(path_)) names_.push_back(std::move(line.text));
    }
    if (names_.empty()) names_.emplace_back("_background_");
  }

  /// The list is saved before a new id is used, so that no mask is ever without its meaning.
  uint16_t id_of(const std::string& name) {
    constexpr uint16_t kIgnored = 255;
    if (name == "__ignore__") return kIgnored;
    const auto known = std::find(names_.begin(), names_.end(), name);
    if (known != names_.end()) return static_cast<uint16_t>(known - names_.begin());
    if (names_.size() >= kIgnored)
      throw InputError("'{}' would be class {}, and the limit is {}", name, names_.size(), kIgnored - 1);
    const std::string similar = suggest(name, names_);
    log_line(similar.empty() ? LogLevel::Info : LogLevel::Warning,
             fmt::format("Class {} is '{}'.{}", names_.size(), name, similar));
    names_.push_back(name);
    save();
    return static_cast<uint16_t>(names_.size() - 1);
  }

  void save() const {
    std::string text;
    for (const std::string& name : names_) text += name + "\n";
    write_file(path_, text);
  }

 private:
  std::string path_;
  std::vector<std::string> names_;
};

std::vector<fs::path> json_files(const ImportOptions& options) {
  if (!fs::is_directory(options.source)) return {options.source};
  std::vector<fs::path> files;
  for (const auto& entry : fs::recursive_directory_iterator(options.source)) {
    if (lower_case(entry.path().extension().string()) == ".json" && !entry.path().filename().string().starts_with('.'))
      files.push_back(entry.path());
  }
  if (files.empty()) throw InputError("{}: the folder holds no JSON file", options.source);
  std::sort(files.begin(), files.end());
  return files;
}

class Importer {
 public:
  explicit Importer(const ImportOptions& options)
      : options_(options), classes_(fs::path(options.output) / "class_names.txt") {}

  void run() {
    for (const fs::path& path : json_files(options_)) {
      attempt([&] {
        const AnnotationFile file = parse_annotations(read_text(path), path);
        for (const std::string& label : file.labels) classes_.id_of(label);
        for (const Annotation& annotation : file.annotations) attempt([&] { convert(annotation); });
      });
    }
    if (converted_ > 0) classes_.save();
    log_info("Wrote {} masks to {}/labels. Next: dyseg init {}", converted_, options_.output, options_.output);
    if (failures_ > 0) throw InputError("{} annotations could not be used, for the reasons above", failures_);
  }

 private:
  void attempt(const std::function<void()>& action) {
    try {
      action();
    } catch (const InputError& error) {
      log_warning("{}", error.what());
      ++failures_;
    }
  }

  /// Copies the image into the output, and returns the copy.
  fs::path place_image(const Annotation& annotation, const fs::path& named) {
    const fs::path folder = fs::path(annotation.source).parent_path();
    fs::path copy = fs::path(options_.output) / "images" / named.filename();
    if (!stems_.insert(named.stem()).second)
      throw InputError("another image is named '{}' too. Rename one of them", named.stem().string());
    for (const fs::path& place :
         {options_.images.empty() ? folder : fs::path(options_.images), folder / "images", folder / "../images"}) {
      for (const fs::path& original : {place / named, place / named.filename()}) {
        if (std::error_code ignored; !fs::is_regular_file(original, ignored) || !has_image_signature(original))
          continue;
        fs::create_directories(copy.parent_path());
        if (!fs::exists(copy) || !fs::equivalent(original, copy))
          fs::copy_file(original, copy, fs::copy_options::overwrite_existing);
        return copy;
      }
    }
    if (annotation.image_data.empty())
      throw InputError("the image '{}' was not found. Name its folder with --images", annotation.image);
    write_file(copy, annotation.image_data);
    return copy;
  }

  void convert(const Annotation& annotation) {
    std::string named = annotation.image;
    std::replace(named.begin(), named.end(), '\\', '/');
    try {
      if (!has_image_extension(named)) throw InputError("'{}' is not the name of a PNG, JPEG, BMP or TIFF file", named);
      const cv::Size size = to_cv(RasterReader(place_image(annotation, named)).size());
      if (!annotation.size.empty() && annotation.size != size) {
        throw InputError("it was drawn on {} x {} pixels, but '{}' is {} x {}", annotation.size.width,
                         annotation.size.height, named, size.width, size.height);
      }
      cv::Mat ids = cv::Mat::zeros(size, CV_16U);
      for (const Region& region : annotation.regions) draw_region(region, classes_.id_of(region.label), ids);
      write_label(fs::path(options_.output) / "labels" / fs::path(named).filename().replace_extension(".png"), ids,
                  class_palette(256));
      ++converted_;
    } catch (const InputError& error) {
      throw InputError("{}: {}", annotation.source, error.what());
    }
  }

  const ImportOptions& options_;
  ClassList classes_;
  std::set<std::string> stems_;
  int64_t converted_ = 0, failures_ = 0;
};

}  // namespace

void import_annotations(const ImportOptions& options) { Importer(options).run(); }

}  // namespace dyseg

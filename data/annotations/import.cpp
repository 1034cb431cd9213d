// Finds out what kind of export a source is, and where its images lie.
#include <dyseg/data/annotations/imported_set.h>
#include <dyseg/data/annotations/painting.h>
#include <dyseg/data/datasets/class_table.h>
#include <dyseg/data/datasets/mask_folders.h>
#include <dyseg/data/datasets/yaml.h>
#include <dyseg/data/images/sample.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> with_extension(std::vector<std::string> files, const std::set<std::string>& extensions) {
  std::erase_if(files,
                [&](const fs::path& path) { return !extensions.contains(lower_case(path.extension().string())); });
  return files;
}

bool is_image(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && has_image_signature(path);
}

/// Label Studio puts eight hexadecimal digits and a dash before the name of an upload.
std::string as_uploaded(const std::string& name) {
  return name.find_first_not_of("0123456789abcdef") == 8 && name[8] == '-' ? name.substr(9) : name;
}

/// A list, or a mapping from 0, 1, 2.
std::vector<std::string> yolo_names(const Value& names) {
  const bool is_list = names.kind() == Value::Kind::List;
  std::vector<std::string> labels(is_list ? names.as_list().size() : names.as_map().size());
  for (size_t i = 0; i < labels.size(); ++i) {
    const Value& name = is_list ? names.as_list()[i] : names[std::to_string(i)];
    if (name.is_null() || trim(name.as_text()).empty() || name.as_text().find('\n') != std::string::npos)
      names.fail("class {} has no name on one line", i);
    labels[i] = trim(name.as_text());
  }
  return labels;
}

/// As Ultralytics has it: the last folder "images" becomes "labels". Or else it lies beside the image.
fs::path yolo_label_of(const std::string& image) {
  std::string path = fs::absolute(image).lexically_normal().replace_extension(".txt");
  if (const size_t at = path.rfind("/images/"); at != std::string::npos && !fs::exists(path))
    path.replace(at + 1, 6, "labels");
  return path;
}

class Importer {
 public:
  explicit Importer(const ImportOptions& options)
      : options_(options),
        text_{options.encoding},
        is_folder_(fs::is_directory(options.source)),
        root_(is_folder_ ? fs::path(options.source) : fs::path(options.source).parent_path() / "."),
        set_(options, remarks_) {}

  void run() {
    std::vector<std::string> files = is_folder_ ? files_under(root_) : std::vector{options_.source};
    // These accompany YOLO's files and CVAT's masks.
    std::erase_if(files, [](const fs::path& path) {
      return path.filename() == "notes.json" || path.filename() == "dataset_meta.json";
    });
    const bool is_other_file = !is_folder_ && with_extension(files, {".xml", ".yaml", ".yml"}).empty();
    if (!from_json(is_other_file ? files : with_extension(files, {".json"})) &&
        !from_cvat(with_extension(files, {".xml"})) && !from_yolo(with_extension(files, {".yaml", ".yml"})) &&
        !from_masks()) {
      throw InputError(
          "{}: found no JSON file, no XML of CVAT's, no YOLO labels with their class names and no folder of VOC's. "
          "If it holds masks already, run dyseg init on it",
          options_.source);
    }
    const int64_t written = set_.finish();
    remarks_.log();
    log_info("Wrote {} masks to {}/labels. Next: dyseg init {}", written, options_.output, options_.output);
    if (failures_ > 0) throw InputError("{} annotations could not be used, for the reasons above", failures_);
    if (written == 0) throw InputError("{}: it has no annotated image", options_.source);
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

  bool from_json(const std::vector<std::string>& files) {
    // labelme's tutorial keeps the list beside the annotated folder.
    for (const fs::path& list : {root_ / "labels.txt", root_ / "../labels.txt"}) {
      if (files.empty() || !fs::is_regular_file(list)) continue;
      const std::vector<TextLine> lines = read_lines(list, text_);
      if (lines.empty() || has_image_extension(lines[0].text) ||
          (list.parent_path().filename() == ".." && lines[0].text != "__ignore__"))
        continue;
      set_.add_classes(ClassTable::parse(lines, list).names, list);
      break;
    }
    for (const std::string& path : files)
      attempt([&] { convert(parse_annotations(read_text(path, text_), path), path); });
    return !files.empty();
  }

  bool from_cvat(const std::vector<std::string>& files) {
    bool found = false;
    for (const std::string& path : files) {
      attempt([&] {
        const std::string xml = read_text(path, text_);
        if (xml.find("<annotations") == std::string::npos) return;  // Such as VOC's boxes.
        found = true;
        convert(parse_cvat(xml, path), path);
      });
    }
    return found;
  }

  std::vector<std::string> find_yolo_names(const std::vector<std::string>& configs) const {
    for (const std::string& path : configs) {
      const Value config = parse_yaml(read_text(path, text_), {path, ""}, LineNumbers::Shown);
      if (!config["names"].is_null()) return yolo_names(config["names"]);
    }
    for (const char* name : {"classes.txt", "labels/classes.txt", "obj.names"}) {
      if (fs::is_regular_file(root_ / name)) return ClassTable::read(root_ / name, text_).names;
    }
    return {};
  }

  bool from_yolo(const std::vector<std::string>& configs) {
    const std::vector<std::string> labels = find_yolo_names(configs);
    if (labels.empty()) return false;
    std::set<std::string> unused;
    for (const std::string& path : with_extension(files_under(root_), {".txt"}))
      unused.insert(fs::absolute(path).lexically_normal());
    const std::vector<std::string> images = images_under(options_.images.empty() ? root_ : fs::path(options_.images));
    const auto label_of = [&](const std::string& image) {
      return yolo_label_of(options_.images.empty() ? fs::path(image)
                                                   : root_ / "images" / relative_to(image, options_.images));
    };
    if (std::ranges::none_of(images, [&](const std::string& image) { return unused.contains(label_of(image)); }))
      return false;
    set_.add_classes(labels, options_.source);
    for (const std::string& image : images) {
      const fs::path label = label_of(image);
      unused.erase(label);
      if (!fs::exists(label)) remarks_.add("As in YOLO, images without a label file are all background.", image);
      attempt([&] {
        AnnotationFile file = parse_yolo(fs::exists(label) ? read_lines(label, text_) : std::vector<TextLine>(), labels,
                                         relative_to(label, "."));
        file.annotations[0].image = image;
        add(file.annotations[0], {image, "", name_below_root(image)}, file);
        remarks_.add(file.remarks);
      });
    }
    for (const std::string& path : unused) {
      if (path.find("/labels/") != std::string::npos && !path.ends_with("/classes.txt"))
        remarks_.add("Label files without an image are left out.", path);
    }
    return true;
  }

  bool from_masks() {
    const ClassTable table = ClassTable::find(root_, text_);
    if (!is_folder_ || (table.names.empty() && !fs::is_directory(root_ / "SegmentationClass"))) return false;
    LabelCoding coding{table.names.empty() ? 255 : std::ssize(table.names), 255, table.color_map()};
    coding.map.emplace(kVocBorder, 255);
    if (!table.names.empty()) set_.add_classes(table.names, table.path, true);
    for (const SplitPair& pair : find_pairs({root_, options_.images, "", options_.encoding}).pairs) {
      attempt([&] {
        set_.add({pair.files.image, "", name_below_root(pair.files.image)}, pair.split,
                 [&](cv::Size size) { return with_own_ids(pair.files.label, size, coding, table); });
      });
    }
    return true;
  }

  cv::Mat with_own_ids(const std::string& path, cv::Size size, const LabelCoding& coding, const ClassTable& table) {
    cv::Mat_<uint16_t> ids = read_label(path, coding);
    if (ids.size() != size)
      throw InputError("{} is {} x {}, but its image is {} x {}", path, ids.cols, ids.rows, size.width, size.height);
    std::array<int, 256> own{};
    own.fill(-1);
    own[255] = 255;
    for (uint16_t& id : ids) {
      // Classes without a name are numbered, and keep their ids.
      for (int c = 1; table.names.empty() && own.at(id) < 0 && c <= id; ++c) own.at(c) = set_.id_of(std::to_string(c));
      if (own.at(id) < 0) own[id] = table.names.empty() ? 0 : set_.id_of(table.names[id]);
      id = static_cast<uint16_t>(own[id]);
    }
    return ids;
  }

  void convert(AnnotationFile file, const std::string& path) {
    set_.add_classes(file.labels, path, file.lists_background);
    for (Annotation& annotation : file.annotations) {
      attempt([&] {
        std::ranges::replace(annotation.image, '\\', '/');
        add(annotation, find_image(annotation), file);
      });
    }
    remarks_.add(file.remarks);
  }

  void add(Annotation& annotation, ImportedSet::Image image, AnnotationFile& file) {
    const std::string source = annotation.source;
    const Split split = split_of(annotation, image.name);
    const auto id_of = [&](const std::string& label) { return set_.id_of(label); };
    try {
      set_.add(std::move(image), split, [&](cv::Size size) {
        return paint(std::move(annotation), size, id_of, options_.smallest_on_top, file);
      });
    } catch (const InputError& error) {
      throw InputError("{}: {}", source, error.what());
    }
  }

  Split split_of(const Annotation& annotation, const fs::path& image) const {
    const fs::path own_folder = fs::canonical(root_).filename();
    for (const Split split : {split_named(annotation.subset), split_of_path(image),
                              split_of_path(own_folder / relative_to(annotation.source, root_))}) {
      if (split != Split::None) return split;
    }
    return Split::None;
  }

  /// It never leads out of a folder.
  fs::path name_below_root(const fs::path& path) const {
    fs::path name;
    for (const fs::path& part :
         fs::path(relative_to(path, options_.images.empty() ? root_.string() : options_.images)).relative_path()) {
      if (part != ".." && part != "images") name /= part;
    }
    if (!has_image_extension(name)) name += extension_for(InputFile(path).head(16));
    return name;
  }

  /// By its whole path wherever that is found, before its last part is tried.
  ImportedSet::Image find_image(Annotation& annotation) const {
    const fs::path folder = fs::path(annotation.source).parent_path();
    const fs::path named = annotation.image;
    for (const fs::path& name : {named, named.filename(), fs::path(as_uploaded(named.filename()))}) {
      for (const fs::path& place :
           {options_.images.empty() ? folder : fs::path(options_.images), folder / "images", folder / "../images"}) {
        for (const fs::path& original : {place / annotation.subset / name, place / name}) {
          if (is_image(original)) return {original, "", name_below_root(original)};
        }
      }
      if (const fs::path original = folder / ".." / annotation.subset / name;
          !annotation.subset.empty() && is_image(original))
        return {original, "", name_below_root(original)};
    }
    const std::string extension = extension_for(annotation.image_data);
    if (extension.empty()) {
      throw InputError(
          "{}: the image '{}' was not found{}. Name its folder with --images", annotation.source, annotation.image,
          annotation.image_data.empty() ? "" : fmt::format(", and the embedded one is no {} file", kImageFormats));
    }
    const fs::path name = has_image_extension(named)
                              ? named.filename()
                              : fs::path(annotation.source).filename().replace_extension(extension);
    return {"", std::move(annotation.image_data), name_below_root(folder / name)};
  }

  const ImportOptions& options_;
  TextOptions text_;
  bool is_folder_;
  fs::path root_;
  Remarks remarks_;
  ImportedSet set_;
  int64_t failures_ = 0;
};

}  // namespace

void import_annotations(const ImportOptions& options) {
  check_encoding(options.encoding);
  if (!fs::exists(options.source)) throw InputError("{}: there is no such file or folder", options.source);
  Importer(options).run();
}

}  // namespace dyseg

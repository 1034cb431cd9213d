// Finds out what kind of export a source is, and brings each of its images into the set.
#include <dyseg/data/annotations/formats/yolo_folder.h>
#include <dyseg/data/annotations/image_finder.h>
#include <dyseg/data/annotations/imported_set.h>
#include <dyseg/data/annotations/painting.h>
#include <dyseg/data/datasets/class_table.h>
#include <dyseg/data/datasets/folders.h>
#include <dyseg/data/datasets/mask_folders.h>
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

/// CVAT sorts its labelmap by name. Its background is black, whatever it is called.
std::vector<std::string> with_background_first(const ClassTable& table) {
  std::vector<std::string> names = table.names;
  auto background = std::ranges::find_if(names, is_background_name);
  if (background == names.end() && !table.colors.empty())
    background = names.begin() + (std::ranges::find(table.colors, StoredLabel{0}) - table.colors.begin());
  if (background != names.end()) std::rotate(names.begin(), background, background + 1);
  return names;
}

class Importer {
 public:
  explicit Importer(const ImportOptions& options)
      : options_(options),
        text_{options.encoding},
        is_folder_(fs::is_directory(options.source)),
        root_(is_folder_ ? fs::path(options.source) : fs::path(options.source).parent_path() / "."),
        finder_(root_, options.images),
        set_(options, remarks_),
        painter_([this](const std::string& label) { return set_.id_of(label); }, options.smallest_on_top) {}

  ImportResult run() {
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
    if (const auto overlaps = painter_.overlaps(); !overlaps.empty()) {
      log_warning(
          "Other classes cover {}, and a pixel keeps only the top one. If both hold there, make masks for "
          "--use_multilabel instead.",
          join(overlaps, 10));
    }
    log_info("Wrote {} masks to {}/labels. Next: dyseg init {}", written, options_.output, shell_word(options_.output));
    if (failures_ > 0) throw InputError("{} annotations could not be used, for the reasons above", failures_);
    if (written == 0) throw InputError("{}: it has no annotated image", options_.source);
    return {written, set_.class_names()};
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
    for (const std::string& path : files) {
      attempt([&] {
        TextStream json(path, text_);
        convert(parse_annotations(json, path), path);
      });
    }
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

  bool from_yolo(const std::vector<std::string>& configs) {
    YoloFolder folder(root_, configs, text_);
    if (folder.names().empty()) return false;
    std::set<std::string> unused;
    for (const std::string& path : with_extension(files_under(root_), {".txt"}))
      unused.insert(fs::absolute(path).lexically_normal());
    const std::vector<std::string> images = images_under(options_.images.empty() ? root_ : fs::path(options_.images));
    const auto in_export = [&](const std::string& image) {
      return options_.images.empty() ? fs::path(image) : root_ / "images" / relative_to(image, options_.images);
    };
    std::set<fs::path> labelled_folders;
    for (const std::string& image : images) {
      if (unused.erase(YoloFolder::label_of(in_export(image))) > 0)
        labelled_folders.insert(fs::path(image).parent_path());
    }
    if (labelled_folders.empty()) return false;
    folder.read_splits();
    set_.add_classes(folder.names(), options_.source);
    for (const std::string& image : images) {
      const fs::path label = YoloFolder::label_of(in_export(image));
      const Split split = folder.split_of(in_export(image));
      const bool is_trained_or_scored = split == Split::Train || split == Split::Val;
      if (!labelled_folders.contains(fs::path(image).parent_path()) && !is_trained_or_scored) {
        remarks_.add(kUnannotatedRemark, image);
        continue;
      }
      if (!fs::exists(label)) remarks_.add("As in YOLO, images without a label file are all background.", image);
      attempt([&] {
        AnnotationFile file = parse_yolo(fs::exists(label) ? read_lines(label, text_) : std::vector<TextLine>(),
                                         folder.names(), relative_to(label, "."));
        file.annotations[0].image = image;
        file.annotations[0].subset = name_of(split);
        add(file.annotations[0], finder_.at(image), file);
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
    if (!table.names.empty()) set_.add_classes(with_background_first(table), table.path, true);
    const std::vector<SplitPair> pairs = find_pairs({root_, options_.images, "", options_.encoding}).pairs;
    for (const SplitPair& pair : pairs) set_.protect(pair.files.label);
    for (const SplitPair& pair : pairs) {
      attempt([&] {
        set_.add(finder_.at(pair.files.image), pair.split,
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
    for (const std::string& failure : file.failures) log_warning("{}", failure);
    failures_ += std::ssize(file.failures);
    set_.add_classes(file.labels, path, file.lists_background);
    for (Annotation& annotation : file.annotations) {
      attempt([&] {
        std::ranges::replace(annotation.image, '\\', '/');
        add(annotation, finder_.of(annotation), file);
      });
    }
    remarks_.add(file.remarks);
  }

  void add(const Annotation& annotation, ImportedSet::Image image, AnnotationFile& file) {
    const Split split = split_of(annotation, image.name);
    set_.protect(annotation.segment_file);
    try {
      set_.add(std::move(image), split, [&](cv::Size size) { return painter_.paint(annotation, size, file); });
    } catch (const InputError& error) {
      throw InputError("{}: {}", annotation.source, error.what());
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

  const ImportOptions& options_;
  TextOptions text_;
  bool is_folder_;
  fs::path root_;
  ImageFinder finder_;
  Remarks remarks_;
  ImportedSet set_;
  Painter painter_;
  int64_t failures_ = 0;
};

}  // namespace

ImportResult import_annotations(const ImportOptions& options) {
  check_encoding(options.encoding);
  if (!fs::exists(options.source)) throw InputError("{}: there is no such file or folder", options.source);
  return Importer(options).run();
}

}  // namespace dyseg

#include <dyseg/data/annotations/formats/yolo_folder.h>
#include <dyseg/data/datasets/class_table.h>
#include <dyseg/data/datasets/yaml.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {

namespace fs = std::filesystem;

namespace {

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

fs::path key_of(const fs::path& path) { return (fs::absolute(path) / "").lexically_normal().parent_path(); }

}  // namespace

YoloFolder::YoloFolder(fs::path root, const std::vector<std::string>& configs, TextOptions text)
    : root_(std::move(root)), config_(root_ / "obj.data"), text_(std::move(text)) {
  for (const std::string& path : configs) {
    const Value config = parse_yaml(read_text(path, text_), {path, ""}, LineNumbers::Shown);
    if (config["names"].is_null()) continue;
    names_ = yolo_names(config["names"]);
    config_ = path;
    for (const Value& entry : config.as_map()) {
      if (split_named(entry.key()) == Split::None || entry.is_null()) continue;
      for (const Value& source : entry.kind() == Value::Kind::List ? entry.as_list() : std::vector{entry})
        sources_.emplace(split_named(entry.key()), source.as_text());
    }
    return;
  }
  read_darknet_files();
}

void YoloFolder::read_darknet_files() {
  for (const char* name : {"classes.txt", "labels/classes.txt", "obj.names"}) {
    if (names_.empty() && fs::is_regular_file(root_ / name)) names_ = ClassTable::read(root_ / name, text_).names;
  }
  for (const TextLine& line : fs::is_regular_file(config_) ? read_lines(config_, text_) : std::vector<TextLine>()) {
    const std::vector<std::string> sides = split(line.text, "=");
    const Split side = split_named(std::string(trim(sides[0])));
    if (sides.size() == 2 && side != Split::None) sources_.emplace(side, trim(sides[1]));
  }
}

// Paths were written for another machine or working directory, so their first folders are dropped until one exists.
fs::path YoloFolder::find(std::string named, const fs::path& base) const {
  std::ranges::replace(named, '\\', '/');
  const fs::path whole = fs::path(named).relative_path();
  for (auto first = whole.begin(); first != whole.end(); ++first) {
    fs::path rest;
    for (auto part = first; part != whole.end(); ++part) rest /= *part;
    for (const fs::path& folder : {base, root_}) {
      const bool is_inside = !relative_to(folder / rest, root_).starts_with("..");
      if (std::error_code ignored; !rest.empty() && is_inside && fs::exists(folder / rest, ignored))
        return key_of(folder / rest);
    }
  }
  return {};
}

// What is named for several splits takes the first, so that a set which validates on its training images gets a new
// one.
void YoloFolder::read_splits() {
  for (const auto& [side, named] : sources_) {
    const fs::path source = find(named, config_.parent_path());
    if (source.empty() && lower_case(named).ends_with(".txt"))
      throw InputError("{}: its list '{}' is not in the export. Add it, or remove that line.", config_.string(), named);
    if (source.empty()) continue;  // Roboflow names all three folders, also if one has no images.
    if (fs::is_directory(source)) {
      splits_.emplace(source, side);
      continue;
    }
    for (const TextLine& line : read_lines(source, text_)) {
      if (const fs::path image = find(line.text, source.parent_path()); !image.empty()) splits_.emplace(image, side);
    }
  }
}

Split YoloFolder::split_of(const std::string& image) const {
  for (fs::path path = key_of(image); path.has_relative_path(); path = path.parent_path()) {
    if (const auto found = splits_.find(path); found != splits_.end()) return found->second;
  }
  return Split::None;
}

fs::path YoloFolder::label_of(const std::string& image) {
  std::string path = fs::absolute(image).lexically_normal().replace_extension(".txt");
  if (const size_t at = path.rfind("/images/"); at != std::string::npos && !fs::exists(path))
    path.replace(at + 1, 6, "labels");
  return path;
}

}  // namespace dyseg

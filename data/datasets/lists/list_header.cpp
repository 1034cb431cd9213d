#include <algorithm>
#include <array>

#include <dyseg/data/datasets/lists/list_file.h>
#include <dyseg/data/datasets/text_file.h>
#include <dyseg/data/images/raster_file.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

bool holds_any(const std::string& name, std::initializer_list<const char*> words) {
  return std::ranges::any_of(words, [&](const char* word) { return lower_case(name).find(word) != std::string::npos; });
}

bool names_labels(const std::string& name) {
  const std::string words = fmt::format("_{}_", name);
  return holds_any(words, {"mask", "label", "annot", "truth", "target", "_seg", "_gt_", "_ann_", "_lbl_", "_y_"});
}

bool names_images(const std::string& name) {
  return !names_labels(name) && holds_any(name, {"image", "img", "photo", "picture", "input", "rgb", "frame"});
}

}  // namespace

bool is_comment(const std::string& line) {
  const auto starts_it = [&](const char* error) { return line.starts_with(error); };
  return line.starts_with('#') &&
         std::ranges::none_of(std::array{"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!"}, starts_it);
}

std::optional<ListHeader> ListHeader::parse(const std::string& line, const std::string& separator) {
  for (const char cut : (separator.size() == 1 && separator != " " ? separator : "") + ",;\t ") {
    std::vector<std::string> names = cells_of(line, cut);
    const size_t width = names.size();
    while (!names.empty() && names.back().empty()) names.pop_back();
    if (names.size() < 2) continue;
    const bool are_numbers =
        std::ranges::all_of(names, [](const auto& name) { return name.empty() || parse_integer(name); });
    const bool has_images = std::ranges::any_of(names, names_images);
    const bool has_labels = std::ranges::any_of(names, names_labels);
    // Words that spaces part may also be a title.
    if (cut == ' ' ? has_images && has_labels : are_numbers || has_images || has_labels)
      return ListHeader(names, width, cut);
    return std::nullopt;
  }
  return std::nullopt;
}

bool ListHeader::has_label_first() const {
  const auto names_files = [](const std::string& name) {
    return names_images(name) || (!names_labels(name) && holds_any(name, {"file", "path"}));
  };
  const auto images = std::ranges::find_if(names_, names_files);
  return images != names_.end() && std::ranges::find_if(names_, names_labels) < images;
}

void ListHeader::choose_columns(const std::vector<std::string>& cells, Labels labels) {
  std::vector<size_t> of_labels;
  std::vector<size_t> others;
  for (size_t i = 0; i < names_.size(); ++i) {
    if (has_image_extension(cells[i])) (names_labels(names_[i]) ? of_labels : others).push_back(i);
  }
  const auto is_unnamed = [&](size_t i) { return !names_images(names_[i]); };
  if (of_labels.empty() && others.size() == 2) {  // Then the image's name tells, or else the order.
    if (is_unnamed(others[0]) && !is_unnamed(others[1])) std::swap(others[0], others[1]);
    of_labels = {others[1]};
    others.pop_back();
  }
  if (!std::ranges::all_of(others, is_unnamed)) std::erase_if(others, is_unnamed);
  if (others.size() != 1 || (labels == Labels::Required && of_labels.size() != 1)) {
    throw Error("of the columns {}, {} could hold the image and {} its label. Leave one of each, named image and label",
                join(names_, 12), others.size(), of_labels.size());
  }
  image_ = others[0];
  if (labels == Labels::Required) label_ = of_labels[0];
}

std::optional<FilePair> ListHeader::image_and_label(const std::string& line, Labels labels) {
  std::vector<std::string> cells = cells_of(line, separator_);
  while (cells.size() > names_.size() && cells.back().empty()) cells.pop_back();
  if (!image_ && cells.size() > names_.size() && cells.size() <= width_) names_.resize(cells.size());
  // R gives the index no name, and the tabs of empty cells at a line's ends are trimmed with its spaces.
  if (!image_ && cells.size() == names_.size() + 1 && parse_integer(cells[0])) names_.insert(names_.begin(), "");
  if (separator_ == '\t' && cells.size() > 1 && cells.size() < names_.size()) cells.resize(names_.size());
  const bool has_index = names_[0].empty() || (!cells.empty() && parse_integer(cells[0]));
  if (cells.size() != names_.size() || (names_.size() == 2 && !has_index) || is_comment(line)) return std::nullopt;
  if (!image_) choose_columns(cells, labels);
  splits_.resize(cells.size());
  for (size_t i = 0; i < cells.size() && labels == Labels::Required; ++i) {
    const Split split = split_named(cells[i]);
    if (splits_[i] == Split::None) splits_[i] = split;
    if (split != Split::None && split != splits_[i]) {
      throw Error("column '{}' says {} here and {} above, but a list is used whole. Write one for each split",
                  names_[i], name_of(split), name_of(splits_[i]));
    }
  }
  return FilePair{cells[image_.value_or(0)], label_ ? cells[*label_] : ""};
}

}  // namespace dyseg

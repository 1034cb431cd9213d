#include <algorithm>
#include <cmath>
#include <sstream>

#include <dyseg/data/annotations/annotation.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

std::vector<double> numbers_in(std::string line) {
  // Commas separate only where nothing else does. Beside spaces or semicolons they might be decimal marks.
  const bool has_decimal_commas =
      line.find('.') == std::string::npos && line.find_first_of(" \t;") != std::string::npos;
  std::ranges::replace(line, ',', has_decimal_commas ? '.' : ' ');
  std::ranges::replace(line, ';', ' ');
  std::vector<double> numbers;
  std::istringstream words(line);
  for (std::string word; words >> word;) {
    const auto number = parse_number(word);
    if (!number) throw Error("'{:.40}' is not a number", word);
    numbers.push_back(*number);
  }
  return numbers;
}

/// After the class come a box's centre and size, or a polygon's corners.
Region region_of(const std::vector<double>& numbers, const std::string& label) {
  if (numbers.size() < 5 || numbers.size() % 2 == 0)
    throw Error("{} numbers are neither a box nor a polygon", std::max<size_t>(numbers.size(), 1) - 1);
  if (std::any_of(numbers.begin() + 1, numbers.end(), [](double value) { return value < -0.5 || value > 1.5; }))
    throw Error("its coordinates are not fractions of the image, from 0 to 1");
  if (numbers.size() == 5)
    return box_region(label, {numbers[1] - numbers[3] / 2, numbers[2] - numbers[4] / 2, numbers[3], numbers[4]});
  Region region{label, Region::Kind::Contour};
  for (size_t i = 1; i < numbers.size(); i += 2) region.points.emplace_back(numbers[i], numbers[i + 1]);
  return region;
}

const std::string& label_of(double id, const std::vector<std::string>& labels) {
  if (id < 0 || id >= static_cast<double>(labels.size()) || id != std::floor(id))
    throw Error("{} is none of the {} named classes", id, labels.size());
  return labels[static_cast<size_t>(id)];
}

}  // namespace

AnnotationFile parse_yolo(const std::vector<TextLine>& lines, const std::vector<std::string>& labels,
                          const std::string& source) {
  AnnotationFile file;
  Annotation& annotation = file.annotations.emplace_back(
      Annotation{.source = source, .image = "", .is_ordered = false, .in_fractions = true});
  for (const TextLine& line : lines) {
    if (line.text.starts_with('#') || line.text.find_first_not_of(",; \t") == std::string::npos) continue;
    const auto what = [&] { return fmt::format("{}:{}", source, line.number); };
    const auto make = [&] {
      const std::vector<double> numbers = numbers_in(line.text);
      Region region = region_of(numbers, "");
      region.label = label_of(numbers[0], labels);
      if (numbers.size() == 5) file.remarks.add(kBoxRemark, what());
      return region;
    };
    const auto stand_in = [&] {
      std::vector<double> numbers = numbers_in(line.text);
      if (numbers.size() % 2 == 1) return region_of(numbers, "");
      if (!numbers.empty()) numbers.pop_back();  // A prediction's confidence, or half a corner.
      return extent_of(region_of(numbers, "").points);
    };
    file.add_shape(annotation, what, make, stand_in);
  }
  return file;
}

}  // namespace dyseg

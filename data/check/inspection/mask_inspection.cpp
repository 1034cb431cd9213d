#include <algorithm>

#include <dyseg/data/check/inspection/inspection.h>
#include <dyseg/data/check/survey.h>
#include <dyseg/data/images/remarks.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

constexpr int64_t kIgnored = 255;
constexpr size_t kMostValues = 4096;

/// Of all masks, as `coding` reads them.
struct Census {
  Census(InspectedPairs& pairs, const LabelCoding& coding) {
    inspect_each(pairs, [&](InspectedPair& pair) {
      pair.labels.clear();
      for (const FilePair& picture : pair.pictures) add(pair, LabelReader(picture.label, coding, picture.image));
    });
  }

  void add(InspectedPair& pair, LabelReader mask) {
    const int64_t band = std::max<int64_t>(16, (1 << 18) / mask.size().width);
    for (int64_t top = 0; top < mask.size().height; top += band) mask.next(std::min(band, mask.size().height - top));
    for (const auto& [stored, tally] : mask.census()) {
      if (values.size() >= kMostValues && !values.contains(stored)) break;
      if (std::ssize(pair.labels) <= kIgnored) pair.labels.insert(stored);
      values[stored].first += tally.solid;
      values[stored].second += tally.pixels;
    }
    std::set<int64_t> numbers;
    for (const auto& [stored, tally] : mask.census()) {
      if (stored.code != kIgnored) numbers.insert(stored.code);
    }
    object_numbers.add(numbers, ObjectNumbers::lumps_in(mask));
    has_transparency = has_transparency || mask.has_transparency();
    has_palette = has_palette && !mask.raster().stored().header.palette.empty();
    remarks.add(mask.remarks(), pair.files.label);
  }

  /// Smoothing leaves many values that occur only in thin lines. Small ids are classes, however they lie.
  bool is_anti_aliased() const {
    const auto thin =
        std::ranges::count_if(values, [](const auto& value) { return 4 * value.second.first < value.second.second; });
    const bool has_high = std::ranges::any_of(
        values, [](const auto& value) { return value.first.code >= 128 && value.first.code != kIgnored; });
    return has_high && thin >= 8 && 2 * thin >= std::ssize(values);
  }

  std::map<StoredLabel, std::pair<int64_t, int64_t>> values;  ///< Solid pixels, and all.
  bool has_transparency = false, has_palette = true;
  ObjectNumbers object_numbers;
  Remarks remarks;
};

/// By the table's colours, if the masks have any.
bool code_by_table(const Census& census, const ClassTable& table, LabelCoding& coding) {
  const auto colors = table.color_map();
  const auto is_listed = [&](const auto& value) { return colors.contains(value.first); };
  const bool has_color = census.values.rbegin()->first.is_color();
  if (colors.empty() || (!has_color && !census.has_palette && !std::ranges::all_of(census.values, is_listed)))
    return false;
  coding.num_classes = std::ssize(colors);
  coding.map = colors;
  for (const auto& [stored, pixels] : census.values) {
    if (stored == kVocBorder) coding.map.emplace(stored, kIgnored);
    if (stored.is_color() && !coding.map.contains(stored))
      throw InputError("the masks hold the colour {}, which {} does not list. Add its class there.", stored.to_string(),
                       table.path);
  }
  return true;
}

/// Returns whether the values are class ids as they stand.
bool code_by_values(const Census& census, int64_t named, LabelCoding& coding) {
  std::vector<StoredLabel> classes;
  for (const auto& [stored, pixels] : census.values) {
    if (stored.code < 0) coding.map[stored] = kIgnored;
    if (stored.code >= 0) classes.push_back(stored);
  }
  if (classes.size() < 2 || std::ssize(classes) > kIgnored)
    throw InputError(
        "the masks hold {} distinct values; dyseg init takes from 2 to {}. Are they blank, or anti-aliased?",
        classes.size(), kIgnored);
  // Beside small ids, 255 marks pixels to ignore. In 0/255 or 0/128/255 masks it is a class.
  const int64_t others = std::ssize(classes) - 1;
  if (classes.back().code == kIgnored && (others > 1 || named > 2) &&
      classes[others - 1].code < std::max(named, 2 * others))
    classes.pop_back();
  const bool are_ids = classes.back().code < std::max(named, 2 * std::ssize(classes));
  coding.num_classes = are_ids ? std::max(named, classes.back().code + 1) : std::ssize(classes);
  for (size_t id = 0; id < classes.size() && (!are_ids || census.has_transparency); ++id)
    coding.map[classes[id]] = static_cast<uint16_t>(are_ids ? classes[id].code : static_cast<int64_t>(id));
  return are_ids;
}

/// For objects in a palette without black, all of whose colours would pass a threshold.
MaskFindings by_index(InspectedPairs& pairs, const ClassTable& table) {
  MaskFindings findings{{2, kIgnored}, table.names.size() == 2 ? table.names : std::vector<std::string>()};
  const Census census(pairs, {});
  for (const auto& [stored, pixels] : census.values) {
    if (stored.code > 1) findings.coding.map[stored] = 1;
  }
  for (InspectedPair& pair : pairs) pair.labels = {{0}, {pair.labels.rbegin()->code > 0 ? 1 : 0}};
  return findings;
}

MaskFindings as_objects(InspectedPairs& pairs, const std::string& finding) {
  log_info(
      "The masks number objects, and not classes: {}. The model learns to keep those apart that touch. If the "
      "numbers are classes, name them in class_names.txt.",
      finding);
  const LabelCoding coding{.num_classes = kContactClass + 1, .ignore_index = kIgnored, .numbers_objects = true};
  const Census census(pairs, coding);
  return {coding, {"background", "object", "contact"}, false};
}

/// Of all files of shapes, by the names of their fields.
std::map<std::string, std::set<std::string>> values_of_fields(const InspectedPairs& pairs) {
  std::set<std::string> files;
  for (const InspectedPair& pair : pairs) {
    if (has_vector_extension(pair.files.label)) files.insert(file_of(pair.files.label));
  }
  std::map<std::string, std::set<std::string>> fields;
  for (const std::string& file : files) {
    for (ShapeField& field : fields_of_shapes(file)) fields[lower_case(field.name)].merge(field.values);
  }
  return fields;
}

ShapeValues values_of_shapes(const InspectedPairs& pairs, const MaskHints& hints) {
  static const std::set<std::string> kOfClasses{"class", "class_id", "class_name", "classname", "label", "category"};
  static const std::set<std::string> kOfShapes{"id",         "fid",        "objectid",    "area",
                                               "shape_area", "shape_leng", "shape_length"};
  auto fields = values_of_fields(pairs);
  std::vector<std::string> named;
  std::vector<std::string> others;
  for (const auto& [name, values] : fields) {
    if (!kOfShapes.contains(name)) (kOfClasses.contains(name) ? named : others).push_back(name);
  }
  std::string field = lower_case(hints.field);
  if (field == "none" || (field.empty() && named.empty() && others.empty())) return {};
  if (named == std::vector<std::string>{"class_id", "class_name"}) named.pop_back();
  if (field.empty() && named.size() == 1) field = named[0];
  if (!fields.contains(field)) {
    named.insert(named.end(), others.begin(), others.end());
    throw InputError(
        "say which field of the shapes holds their class, by --label_field: {}; or none, if all are of one class.",
        join(named, 20));
  }
  ShapeValues values{field, hints.table.names};
  const bool are_numbers =
      std::ranges::all_of(fields[field], [](const std::string& text) { return parse_number(text).has_value(); });
  if (are_numbers || !values.class_names.empty()) return values;
  values.class_names = {"background"};
  std::ranges::copy_if(fields[field], std::back_inserter(values.class_names),
                       [](const std::string& name) { return !name.empty() && name != "background"; });
  return values;
}

}  // namespace

MaskFindings inspect_masks(InspectedPairs& pairs, const MaskHints& hints) {
  const auto& [given_table, threshold, field] = hints;
  const ShapeValues shapes = values_of_shapes(pairs, hints);
  const bool names_are_in_table = shapes.class_names.empty() || !given_table.names.empty();
  const ClassTable table = names_are_in_table ? given_table : ClassTable{.names = shapes.class_names};
  // With any map, transparency is no fault.
  const LabelCoding as_stored{
      .ignore_index = kIgnored, .map = {{StoredLabel{kIgnored}, kIgnored}}, .threshold = threshold, .shapes = shapes};
  Census census(pairs, as_stored);
  LabelCoding coding{2, kIgnored};
  coding.threshold = threshold;
  coding.shapes = shapes;
  if (table.ignored && census.values.erase({*table.ignored}) > 0) coding.map[{*table.ignored}] = kIgnored;
  if (threshold == 1 && census.has_palette && census.values.size() == 1) return by_index(pairs, table);
  const bool has_one_color = census.values.size() <= 2 || census.is_anti_aliased();
  if (census.has_transparency && has_one_color) {
    coding.in_alpha = true;
    coding.threshold = threshold.value_or(128);
    census = Census(pairs, coding);
    log_info("The masks lie in their alpha: class 1 is where that is {} or more.", *coding.threshold);
  }
  census.remarks.log();
  if (census.values.empty()) throw InputError("no pixel of the masks has data");
  if (const auto finding = census.object_numbers.finding(); finding && table.names.size() <= 2 && !coding.threshold)
    return as_objects(pairs, *finding);
  if (census.is_anti_aliased()) {
    throw InputError(
        "the masks are anti-aliased: most of their {} values occur only along edges. If they show two classes, run "
        "dyseg init again with --threshold 128. Otherwise export them without smoothing.",
        census.values.size());
  }
  if (!coding.threshold && code_by_table(census, table, coding)) return {coding, table.names};
  const bool are_ids = code_by_values(census, coding.threshold ? 0 : std::ssize(table.names), coding);
  if (table.names.empty()) return {coding, {}};
  if (std::ssize(table.names) != coding.num_classes) {
    log_warning("{} names {} classes, but the masks hold {}. Name every class, the background too.", table.path,
                table.names.size(), coding.num_classes);
    return {coding, {}};
  }
  // Of two classes, the one that is black is the first.
  const bool is_clear = coding.num_classes == 2 && census.values.contains({0}) && !is_background_name(table.names[1]);
  if (!are_ids && !is_clear) {
    std::vector<std::string> stored;
    stored.reserve(coding.map.size());
    for (const auto& [value, id] : coding.map) stored.push_back(value.to_string());
    throw InputError(
        "{} does not say which of the masks' values {} each name has. Replace it by a labelmap.txt with a line such as "
        "road:128,64,128 for each class. Or move it away, and name the classes in the config's order afterwards.",
        table.path, join(stored, 12));
  }
  return {coding, table.names, names_are_in_table};
}

}  // namespace dyseg

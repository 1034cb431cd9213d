#include <algorithm>
#include <optional>
#include <set>

#include <dyseg/data/datasets/accepted.h>
#include <dyseg/data/datasets/class_table.h>
#include <dyseg/data/datasets/dataset.h>
#include <dyseg/data/datasets/folders.h>
#include <dyseg/data/datasets/slices.h>
#include <dyseg/data/images/geo/map_frame.h>
#include <dyseg/framework/registry.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

Value implied_by_key(const Value& config) {
  Value implied = Value::map();
  implied.set("mode", Value::text(config.key() == "val_dataset" ? "val" : "train"));
  return implied;
}

std::vector<std::string> read_class_names(const Options& options, std::vector<std::string>& warnings) {
  const int64_t classes = options.integer("num_classes");
  const auto root = find_path(options["dataset_root"]);
  const Value& given = options["class_names"];
  const TextOptions text{encoding_of(options)};
  const bool names_file = given.kind() == Value::Kind::Scalar;
  const ClassTable found = root && !names_file ? ClassTable::find(*root, text) : ClassTable();
  if (given.is_null()) {
    if (found.names.empty() || std::ssize(found.names) == classes) return found.names;
    warnings.push_back(
        fmt::format("{} names {} classes, but num_classes is {}, so the names are left out. Name every class, the "
                    "background too, there or in class_names.",
                    found.path, found.names.size(), classes));
    return {};
  }
  std::vector<std::string> names;
  if (!names_file) {
    for (const Value& name : given.as_list()) names.push_back(name.as_text());
  } else if (root || find_path(given)) {
    names = ClassTable::read(resolve_path(given, root.value_or("")), text).names;
  } else {
    return {};
  }
  if (std::ssize(names) != classes) given.fail("{} names, but num_classes is {}", names.size(), classes);
  const auto disagreement = class_disagreement(names, given.origin().place, found.names, found.path);
  if (!disagreement) return names;
  // Other names may be a translation. The same ones in another order would score each class as another.
  if (std::ranges::is_permutation(names, found.names) && !options.has("label_map") &&
      !accepts(options.all(), Oddity::OtherClasses))
    throw InputError("{} {}", *disagreement, how_to_accept("the data set", Oddity::OtherClasses));
  warnings.push_back(*disagreement);
  return names;
}

ValueRange range_of(const Options& options, const ImageForm& form) {
  constexpr double kDeviations = 4;
  const int64_t bands = options.integer("img_channels");
  if (bands * form.slices() > CV_CN_MAX)
    options["neighbor_slices"].fail("the model would see {} channels; the limit is {}", bands * form.slices(),
                                    CV_CN_MAX);
  return {form.standardizes && !options.has("value_range") ? Value::numbers({-kDeviations, kDeviations})
                                                           : options["value_range"],
          bands};
}

std::optional<cv::Point> find_stray_label(const cv::Mat& label, const DatasetFacts& facts) {
  const auto strays = [classes = static_cast<int>(facts.coding.num_classes),
                       ignored = static_cast<int>(facts.ignore_index)](int id) {
    return (id >= classes) & (id != ignored);
  };
  for (int y = 0; y < label.rows; ++y) {
    const auto* row = label.ptr<uint16_t>(y);
    int count = 0;  // Unlike a search, a count vectorises.
    for (int x = 0; x < label.cols; ++x) count += strays(row[x]) ? 1 : 0;
    if (count == 0) continue;
    return cv::Point(static_cast<int>(std::find_if(row, row + label.cols, strays) - row), y);
  }
  return std::nullopt;
}

}  // namespace

DatasetFacts::DatasetFacts(const Options& options)
    : form(ImageForm::of(options)),
      num_classes(options.integer("num_classes")),
      ignore_index(options.integer("ignore_index")),
      channels(options.integer("img_channels") * form.slices()),
      range(range_of(options, form).of_bands(0, channels)),
      samples_by_area(options.text("sampling") == "by_area"),
      rare_class_share(options.number("rare_class_share")),
      coding{num_classes, ignore_index},
      accepts_misplaced_labels(accepts(options.all(), Oddity::MisplacedLabels)),
      accepts_object_numbers(accepts(options.all(), Oddity::ObjectNumbers)),
      class_names(read_class_names(options, warnings)) {
  coding.in_alpha = options.text("label_band") == "alpha";
  if (options.has("label_threshold")) coding.threshold = options.number("label_threshold");
  if (options.has("label_field")) coding.shapes = {options.text("label_field"), class_names};
  coding.keeps_spots = rare_class_share > 0;
  coding.numbers_objects = options.boolean("label_objects");
  if (coding.numbers_objects && (num_classes != kContactClass + 1 || options.has("label_map") || coding.threshold))
    options["label_objects"].fail(
        "it gives 3 classes: background, object and contact. Set num_classes: 3, without label_map or "
        "label_threshold.");
  const bool adds_background = adds_background_class(options["transforms"]);
  if (options.boolean("use_multilabel") || adds_background) {
    coding.layout = overlapping_layout(static_cast<int>(num_classes), adds_background);
    coding.num_classes = coding.layout->value_count(num_classes);
    accepts_object_numbers = true;
    if (coding.layout->stored_planes() < 1 || num_classes > CV_CN_MAX)
      options["num_classes"].fail("with use_multilabel, a label holds 1 to {} classes, not {}", CV_CN_MAX,
                                  coding.layout->stored_planes());
    if (ignore_index == 0 || ignore_index == 1)
      options["ignore_index"].fail("with use_multilabel, 0 and 1 mean no and yes");
  }
  if (ignore_index == 255 && coding.num_classes > 255) {
    warnings.push_back(fmt::format(
        "Class 255 of {} is neither trained nor scored, as it is the ignore_index. If it is a class like the "
        "others, set ignore_index: 65535.",
        num_classes));
  }
  if (options.has("label_map")) coding.set_map(options["label_map"]);
}

bool DatasetFacts::can_match_classes(const std::vector<std::string>& names) const {
  const std::set distinct(names.begin(), names.end());
  return coding.layout->can_renumber() && !ignores_a_class() && distinct.size() == names.size() &&
         !only_counts(names) && class_names.size() == names.size() &&
         distinct == std::set(class_names.begin(), class_names.end());
}

std::string DatasetFacts::label_map_text() const {
  std::vector<std::string> entries;
  for (const auto& [stored, id] : coding.map) {
    if (stored.code != id) entries.push_back(fmt::format("{}: {}", stored.to_string(), id));
  }
  return fmt::format("{{{}}}", join(entries));
}

DatasetFacts DatasetFacts::of(const Value& config) {
  return DatasetFacts(resolve_options(find_component(Dataset::kKind, config), config, implied_by_key(config)));
}

std::vector<Option> Dataset::with_common_options(std::vector<Option> own, std::optional<int> num_classes) {
  using enum Option::Type;
  Option classes = Option("num_classes", Integer, "labels run from 0 to one less than this").within(1, 4096);
  if (num_classes) classes.by_default(*num_classes);
  std::vector<Option> all{
      Option("dataset_root", Text, "the folder that holds the data"),
      classes,
      Option("transforms", Any, "a list of transforms"),
      Option("mode", Text, "train, val or test; by default what the config uses it for"),
      Option("ignore_index", Integer, "the label that is neither trained nor scored")
          .by_default(255)
          .within(INT32_MIN, INT32_MAX),
      Option("img_channels", Integer, "1 for grey, 3 for RGB, or the bands of a TIFF").by_default(3).within(1, 512),
      Option("value_range", Any,
             "the stored values that stand for black and white: [low, high], or one such for each band")
          .optional(),
      Option("encoding", Text, "of lists and class names, such as windows-1252 or gbk; by default UTF-8").optional(),
      Option("class_names", Any,
             "a list, or a file of one name a line; by default class_names.txt or its like in the root")
          .optional(),
      Option("label_map", Any, R"(from a stored value or "#rrggbb" to a class; values that it leaves out stay)")
          .optional(),
      Option("label_band", Text, "what holds a label's values").by_default("color").one_of({"color", "alpha"}),
      Option("label_threshold", Number, "read label values from this on as 1, and lower ones as 0").optional(),
      Option("label_field", Text,
             "of labels that are a GIS's shapes: the attribute with the class's id or name; by default all are class 1")
          .optional(),
      Option("label_objects", Boolean,
             "labels number their objects; the classes are then background, object and contact")
          .by_default(false),
      Option("sampling", Text, "each file comes once in an epoch, or is drawn as often as its area calls for")
          .by_default("by_file")
          .one_of({"by_file", "by_area"}),
      Option("rare_class_share", Number, "of the crops, which are put on a class other than the commonest")
          .by_default(0.0)
          .within(0, 1),
      Option("use_multilabel", Boolean,
             "labels hold a plane of 0 and 1 for each class, side by side or stacked; a job takes test_config's")
          .by_default(false),
      Option("accept", Any,
             "what would stop a job, but is meant: shifted_pairs, shared_images, other_normalize, other_classes, "
             "misplaced_labels, object_numbers")
          .optional(),
      Option("edge", Boolean, "PaddleSeg's edge labels; only false works").by_default(false)};
  std::ranges::copy(ImageForm::declared(), std::back_inserter(all));
  for (Option& option : own) {
    std::erase_if(all, [&](const Option& common) { return common.name() == option.name(); });
    all.push_back(std::move(option));
  }
  return all;
}

Dataset::Dataset(const Options& options, Listing listing)
    : facts_(options), transforms_(options["transforms"], facts_.ignore_index), listing_(std::move(listing)) {
  if (options.boolean("edge")) options["edge"].fail("no dyseg loss uses edge labels. Set it to false.");
  if (!accepts(options.all(), Oddity::ShiftedPairs) && !listing_.shifted.empty())
    listing_.faults.push_back(listing_.shifted + " " + how_to_accept("the data set", Oddity::ShiftedPairs));
  transforms_.final_normalization(facts_.channels);  // Checks its lengths.
  if (facts_.rare_class_share > 0 && !transforms_.source_window(1))
    options["rare_class_share"].fail(
        "the transforms must then start with RandomPaddingCrop, or with a random scale and that");
  case_starts_ = expand_stacks(listing_, facts_.image_coding());
}

LabelReader Dataset::open_label(const FilePair& pair, Size2 image) const {
  LabelReader label(pair.label, facts_.coding, pair.image, image);
  if (label.size() == image) return label;
  const Size2 stored = label.raster().size();
  std::string hint;
  if (stored.height == image.height && stored.width % image.width == 0) {
    hint = fmt::format(". If it holds {0} overlapping classes side by side, use --use_multilabel with num_classes {0}",
                       stored.width / image.width);
  }
  throw DataFault(fault::kSizes, fmt::format("{} is {} x {}, but its label {} is {} x {}{}", pair.image, image.width,
                                             image.height, pair.label, stored.width, stored.height, hint));
}

void Dataset::require_same_place(int64_t index) const {
  const RasterReader label(files(index).label, {.image = files(index).image});
  if (label.stored().header.georeference.empty() && label.part() == FilePart{label.path()}) return;
  const ImageReader image = open_image(index);
  const auto files = [&] { return fmt::format("{}, the label of {},", label.part().file, image.raster().part().file); };
  if (label.part().has_window() && label.part().x == image.raster().part().x &&
      label.whole_size() != image.raster().whole_size())
    throw DataFault(fault::kSizes,
                    fmt::format("{} is {} x {}", files(), label.whole_size().width, label.whole_size().height));
  if (const auto mismatch = place_difference(image.raster(), label); mismatch && !facts_.accepts_misplaced_labels)
    throw DataFault(fault::kMisplaced, fmt::format("in {} {}", files(), *mismatch));
}

void Dataset::match_classes(const std::vector<std::string>& names) {
  if (names == facts_.class_names || !facts_.can_match_classes(names)) return;
  for (int64_t id = 0; id < facts_.num_classes; ++id) facts_.coding.map.emplace(StoredLabel{id}, id);
  for (auto& [stored, id] : facts_.coding.map) {
    if (id < names.size()) id = static_cast<uint16_t>(std::ranges::find(names, facts_.class_names[id]) - names.begin());
  }
  facts_.class_names = names;
  log_info("The data has the model's classes in another order. They are matched by name.");
}

std::shared_ptr<const Dataset> Dataset::thinned_to(int64_t count) const {
  Dataset few(facts_, transforms_);
  few.case_starts_ = {0};
  for (int64_t i = 0; i < count; ++i) {
    few.listing_.pairs.push_back(files(i * size() / count));
    few.case_starts_.push_back(i + 1);
  }
  return std::make_shared<Dataset>(few);
}

std::vector<std::string> Dataset::warnings() const {
  std::vector<std::string> all = facts_.warnings;
  all.insert(all.end(), listing_.warnings.begin(), listing_.warnings.end());
  return all;
}

Sample Dataset::read(const FilePair& pair, ImageReader image) const {
  Sample sample;
  cv::Mat missing;
  {  // So that the two decoders are not held at once.
    ImageReader passing = std::move(image);
    sample.image = passing.next(passing.size().height);
    missing = passing.missing();
  }
  sample.deep = sample.image.depth() != CV_8U;
  if (pair.label.empty()) {
    sample.label = cv::Mat(sample.image.size(), CV_16U, cv::Scalar(facts_.ignore_index == 0 ? 1 : 0));
    if (!missing.empty()) sample.label.setTo(static_cast<double>(facts_.ignore_index), missing);
    return sample;
  }
  LabelReader label = open_label(pair, sample.size());
  sample.label = label.next(sample.size().height, missing);
  label.require_valid();
  return sample;
}

Sample Dataset::read_whole(int64_t index) const { return read(files(index), open_image(index)); }

int64_t Dataset::pixels_read_of(Size2 image) const {
  constexpr int64_t kLeastWorthAWindow = 1 << 20;
  const auto window = transforms_.source_window(image);
  const bool gains = window && image.area() > std::max(kLeastWorthAWindow, 4 * window->area());
  return gains && facts_.coding.layout->stored_planes() == 1 ? window->area() : image.area();
}

Sample Dataset::load_for_training(int64_t index, RandomKey key, Recoloring recoloring,
                                  std::optional<cv::Point2d> focus) const {
  const auto read_window = [&](const Box& box) {
    const auto narrowed = [&](const std::string& name) {
      return name.empty() ? name : FilePart::parse(name).narrowed(box).name();
    };
    const FilePair window{narrowed(files(index).image), narrowed(files(index).label)};
    return read(window, {window.image, facts_.image_coding()});
  };
  ImageReader image = open_image(index);
  const Size2 size = image.size();
  const int type = image.type();
  Sample sample = pixels_read_of(size) == size.area() ? read(files(index), std::move(image))
                                                      : Sample{.image = cv::Mat(0, 0, type),
                                                               .deep = CV_MAT_DEPTH(type) != CV_8U,
                                                               .unread = Sample::Unread{size, read_window}};
  sample.focus = focus;
  try {
    transforms_.apply_before_normalization(sample, key, recoloring);
  } catch (const InputError& error) {
    throw InputError("{}: {}", files(index).image, error.what());
  }
  const cv::Mat values = sample.label.reshape(1);
  if (const auto at = find_stray_label(values, facts_)) {
    throw InputError(
        "{}: a transform padded the label with {}, but ignore_index is {}. Set its label_padding_value to match.",
        files(index).image, values.at<uint16_t>(*at), facts_.ignore_index);
  }
  return sample;
}

std::shared_ptr<Dataset> list_dataset(const Value& config) { return build<Dataset>(config, implied_by_key(config)); }

std::shared_ptr<Dataset> build_dataset(const Value& config) {
  auto dataset = list_dataset(config);
  for (const std::string& warning : dataset->warnings()) log_warning("{}", warning);
  dataset->listing().require_complete();
  return dataset;
}

Value unlabeled_dataset_config(Value given, const Value& train_config) {
  given.as_map();
  if (given["type"].is_null()) given.set("type", Value::text("Dataset"));
  if (given["type"].as_text() != "Dataset") given["type"].fail("must be Dataset, found '{}'", given["type"].as_text());
  if (given["train_path"].is_null() && given["dataset_root"].is_null())
    given.fail("give the images as train_path (a list or a folder), or as dataset_root (a folder)");
  const Options train =
      resolve_options(find_component(Dataset::kKind, train_config), train_config, implied_by_key(train_config));
  for (const char* key : {"num_classes", "ignore_index", "img_channels", "neighbor_slices"}) {
    if (!given[key].is_null() && given[key].as_integer() != train.integer(key))
      given[key].fail("{} here, but {} for train_dataset. Leave it out.", given[key].as_integer(), train.integer(key));
    given.set(key, train[key]);
  }
  for (const char* key : {"dataset_root", "transforms", "value_range", "encoding", "band_files", "slice_plane",
                          "standardize", "sampling"}) {
    if (given[key].is_null() && !train_config[key].is_null()) given.set(key, train_config[key]);
  }
  given.set("mode", Value::text(kUnlabeledMode));
  return given;
}

std::string encoding_of(const Options& options) {
  std::string encoding = options.has("encoding") ? options.text("encoding") : "";
  try {
    check_encoding(encoding);
  } catch (const InputError& error) {
    options["encoding"].fail("{}", error.what());
  }
  return encoding;
}

std::string dataset_mode(const Options& options, const std::vector<std::string>& known) {
  std::string mode = lower_case(options.text("mode"));
  if (std::find(known.begin(), known.end(), mode) == known.end())
    options["mode"].fail("must be one of {}, found '{}'", join(known), mode);
  return mode;
}

}  // namespace dyseg

#include <algorithm>
#include <optional>

#include <dyseg/data/dataset.h>
#include <dyseg/data/image_file.h>
#include <dyseg/data/paths.h>
#include <dyseg/data/text_file.h>
#include <dyseg/framework/registry.h>

namespace dyseg {
namespace {

Value implied_by_key(const Value& config) {
  Value implied = Value::map();
  implied.set("mode", Value::text(config.key() == "val_dataset" ? "val" : "train"));
  return implied;
}

std::vector<std::string> names_in_file(const std::string& path) {
  std::vector<std::string> names;
  for (TextLine& line : read_lines(path)) names.push_back(std::move(line.text));
  return names;
}

std::vector<std::string> read_class_names(const Options& options) {
  const int64_t classes = options.integer("num_classes");
  const auto root = find_path(options["dataset_root"]);
  const Value& given = options["class_names"];
  std::vector<std::string> names;
  if (given.is_null()) {
    const auto path = root ? find_path(Value::text(*root + "/class_names.txt")) : std::nullopt;
    if (path) names = names_in_file(*path);
    return std::ssize(names) == classes ? names : std::vector<std::string>();
  }
  if (given.kind() == Value::Kind::List) {
    for (const Value& name : given.as_list()) names.push_back(name.as_text());
  } else if (root || find_path(given)) {
    names = names_in_file(resolve_path(given, root.value_or("")));
  } else {
    return {};
  }
  if (std::ssize(names) != classes) given.fail("{} names, but num_classes is {}", names.size(), classes);
  return names;
}

std::optional<cv::Point> find_stray_label(const cv::Mat& label, const DatasetFacts& facts) {
  const auto strays = [classes = static_cast<int>(facts.num_classes), ignored = static_cast<int>(facts.ignore_index)](
                          int id) { return id >= classes && id != ignored; };
  for (int y = 0; y < label.rows; ++y) {
    const auto* row = label.ptr<uint16_t>(y);
    if (std::count_if(row, row + label.cols, strays) == 0) continue;  // Unlike a search, a count vectorises.
    return cv::Point(static_cast<int>(std::find_if(row, row + label.cols, strays) - row), y);
  }
  return std::nullopt;
}

}  // namespace

DatasetFacts::DatasetFacts(const Options& options)
    : num_classes(options.integer("num_classes")),
      ignore_index(options.integer("ignore_index")),
      channels(options.integer("img_channels")),
      class_names(read_class_names(options)) {}

DatasetFacts DatasetFacts::of(const Value& config) {
  return DatasetFacts(resolve_options(find_component(Dataset::kKind, config), config, implied_by_key(config)));
}

std::vector<Option> Dataset::with_common_options(std::vector<Option> own) {
  using enum Option::Type;
  own.insert(own.begin(),
             {Option("dataset_root", Text, "the folder that holds the data"),
              Option("num_classes", Integer, "labels run from 0 to one less than this").within(1, 4096),
              Option("transforms", Any, "a list of transforms"),
              Option("mode", Text, "train, val or test; by default what the config uses it for"),
              Option("ignore_index", Integer, "the label that is neither trained nor scored")
                  .by_default(255)
                  .within(INT32_MIN, INT32_MAX),
              Option("img_channels", Integer, "grey or RGB").by_default(3).one_of({"1", "3"}),
              Option("class_names", Any, "a list, or a file of one name a line; by default class_names.txt in the root")
                  .optional()});
  return own;
}

Dataset::Dataset(const Options& options, std::vector<FilePair> files)
    : facts_(options), transforms_(options["transforms"]), files_(std::move(files)) {}

Sample Dataset::read(int64_t index) const {
  const auto& [image_path, label_path] = files(index);
  Sample sample{read_image(image_path, facts_.channels), read_label(label_path)};
  if (sample.image.size() != sample.label.size()) {
    throw InputError("{} is {} x {}, but its label {} is {} x {}. Make them the same size.", image_path,
                     sample.image.cols, sample.image.rows, label_path, sample.label.cols, sample.label.rows);
  }
  if (const auto at = find_stray_label(sample.label, facts_)) {
    throw InputError(
        "{}: label {} at x={}, y={} is neither a class from 0 to {} nor ignore_index {}. "
        "Correct the file, or the config's num_classes or ignore_index.",
        label_path, sample.label.at<uint16_t>(*at), at->x, at->y, facts_.num_classes - 1, facts_.ignore_index);
  }
  return sample;
}

void Dataset::transform(Sample& sample, int64_t index, RandomKey key) const {
  try {
    transforms_.apply_before_normalization(sample, key);
  } catch (const InputError& error) {
    throw InputError("{}: {}", files(index).image, error.what());
  }
}

Sample Dataset::load_for_training(int64_t index, RandomKey key) const {
  Sample sample = read(index);
  transform(sample, index, key);
  if (const auto at = find_stray_label(sample.label, facts_)) {
    throw InputError(
        "{}: a transform padded the label with {}, but ignore_index is {}. Set its label_padding_value to match.",
        files(index).label, sample.label.at<uint16_t>(*at), facts_.ignore_index);
  }
  return sample;
}

Sample Dataset::load_for_evaluation(int64_t index) const {
  transforms_.require_fit_for_evaluation();
  Sample sample = read(index);
  const cv::Mat label = std::exchange(sample.label, cv::Mat());
  transform(sample, index, RandomKey(0));
  sample.label = label;
  return sample;
}

std::shared_ptr<Dataset> build_dataset(const Value& config) { return build<Dataset>(config, implied_by_key(config)); }

}  // namespace dyseg

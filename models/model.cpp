#include <algorithm>
#include <numeric>

#include <dyseg/framework/registry.h>
#include <dyseg/models/model.h>

namespace dyseg {

using enum Option::Type;

std::vector<std::string> ModelWithClassifiers::classifiers() const {
  std::vector<std::string> paths(classifiers_.size());
  std::ranges::transform(classifiers_, paths.begin(), &Module::path);
  return paths;
}

std::vector<Option> ModelWithoutBackbone::with_common_options(const std::vector<Option>& own) {
  std::vector<Option> all{Option("num_classes", Integer, "a job takes the data set's").within(1, 4096)};
  all.insert(all.end(), own.begin(), own.end());
  all.push_back(
      Option("in_channels", Integer, "a job takes the data set's img_channels").by_default(3).within(1, 4096));
  all.push_back(Option("pretrained", Text, "the whole model's weights: a file or a URL").optional());
  return all;
}

Value ModelOnBackbone::implied_for_backbone(const Options& options) {
  Value implied = Value::map();
  for (const char* key : {"in_channels", "output_stride"}) {
    if (options.all().contains(key)) implied.set(key, options[key]);
  }
  return implied;
}

std::vector<Option> ModelOnBackbone::with_common_options(const std::vector<Option>& own) {
  std::vector<Option> all{Option("backbone", Any, "a backbone"),
                          Option("num_classes", Integer, "a job takes the data set's").within(1, 4096)};
  all.insert(all.end(), own.begin(), own.end());
  all.push_back(
      Option("in_channels", Integer, "passed to the backbone; a job takes the data set's img_channels").optional());
  all.push_back(Option("pretrained", Text, "the whole model's weights: a file or a URL").optional());
  return all;
}

ModelOnBackbone::ModelOnBackbone(const Options& options, const Taps& taps)
    : ModelWithClassifiers(options),
      backbone_(adopt("backbone", build<Backbone>(options["backbone"], implied_for_backbone(options)))),
      with_stem_(taps.with_stem && backbone_.stem_channels() > 0) {
  std::vector<int64_t> channels = backbone_.stage_channels();
  if (with_stem_) channels.insert(channels.begin(), backbone_.stem_channels());
  const bool chooses = options.all().contains("backbone_indices");
  const Value& given = options[chooses ? "backbone_indices" : "backbone"];
  stages_.resize(channels.size());
  std::iota(stages_.begin(), stages_.end(), 0);
  if (chooses) stages_ = options.integers("backbone_indices");
  if (stages_.size() < taps.least || stages_.size() > taps.most)
    given.fail("expected {}, found {}", taps.expected, chooses ? given.to_json() : std::to_string(stages_.size()));
  const auto count = std::ssize(channels);
  for (int64_t& stage : stages_) {
    if (stage < -count || stage >= count) given.fail("the backbone has stages 0 to {}, not {}", count - 1, stage);
    if (stage < 0) stage += count;
    channels_.push_back(channels[stage]);
  }
}

std::vector<Tensor> ModelOnBackbone::features(const Tensor& image) const {
  const std::vector<Tensor> all = with_stem_ ? backbone_.with_stem(image) : backbone_(image);
  std::vector<Tensor> chosen;
  chosen.reserve(stages_.size());
  for (const int64_t stage : stages_) chosen.push_back(filter_ ? filter_(all[stage]) : all[stage]);
  return chosen;
}

Option align_corners_option() {
  return Option("align_corners", Boolean, "the corner mode of every resize").by_default(false);
}

Option dropout_option() {
  return Option("dropout_prob", Number, "dropout before each classifier").by_default(0.1).within(0, 0.99);
}

Option data_format_option() {
  return Option("data_format", Text, "has no effect: dyseg chooses the layout").optional().one_of({"NCHW", "NHWC"});
}

std::vector<Option> with_backbone_options(std::vector<Option> own) {
  own.push_back(
      Option("in_channels", Integer, "a job takes the data set's img_channels").by_default(3).within(1, 4096));
  own.push_back(Option("pretrained", Text, "the backbone's weights: a file, a URL, or hf://OWNER/NAME").optional());
  return own;
}

}  // namespace dyseg

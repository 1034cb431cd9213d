// Transforms that change values and leave the geometry alone.
#include <array>

#include <dyseg/data/color.h>
#include <dyseg/data/transform.h>
#include <dyseg/framework/registry.h>

namespace dyseg {
namespace {

using enum Option::Type;

class Normalize : public Transform {
 public:
  explicit Normalize(const Options& options)
      : config_(options.all()), mean_(options.numbers("mean")), deviation_(options.numbers("std")) {}

  void apply(Sample& sample, RandomStream& /*random*/) const override {
    const Normalization by = per_channel(sample.image.channels());
    cv::Mat result;
    sample.image.convertTo(result, CV_32F);
    auto* value = result.ptr<float>();
    for (size_t p = 0; p < result.total(); ++p) {
      for (size_t c = 0; c < by.mean.size(); ++c, ++value) *value = (*value / 255 - by.mean[c]) / by.deviation[c];
    }
    sample.image = result;
  }

  std::optional<Normalization> as_normalization(int64_t channels) const override { return per_channel(channels); }

 private:
  Normalization per_channel(int64_t channels) const {
    const auto spread = [&](const std::vector<double>& values, const char* name) {
      if (std::ssize(values) == channels) return std::vector<float>(values.begin(), values.end());
      if (values.size() == 1) return std::vector<float>(channels, static_cast<float>(values[0]));
      config_[name].fail("{} values for an image of {} channels. Give one, or one for each.", values.size(), channels);
    };
    return {spread(mean_, "mean"), spread(deviation_, "std")};
  }

  Value config_;
  std::vector<double> mean_, deviation_;
};

struct Distortion {
  const char* name;
  void (*change)(cv::Mat& image, double amount);
  double neutral, default_range, default_probability;
};

constexpr std::array<Distortion, 5> kDistortions{{{"brightness", scale_brightness, 1, 0.5, 0.5},
                                                  {"contrast", scale_contrast, 1, 0.5, 0.5},
                                                  {"saturation", scale_saturation, 1, 0.5, 0.5},
                                                  {"hue", shift_hue, 0, 18, 0.5},
                                                  {"sharpness", scale_sharpness, 1, 0.5, 0}}};

class RandomDistort : public Transform {
 public:
  explicit RandomDistort(const Options& options) {
    for (const Distortion& kind : kDistortions) {
      steps_.push_back({&kind, options.number(fmt::format("{}_range", kind.name)),
                        options.number(fmt::format("{}_prob", kind.name))});
    }
  }

  static std::vector<Option> options() {
    std::vector<Option> all;
    for (const Distortion& kind : kDistortions) {
      const char* help =
          kind.neutral == 0 ? "the largest shift, in 256ths of a turn" : "how far the factor may be from 1";
      all.push_back(
          Option(fmt::format("{}_range", kind.name), Number, help).by_default(kind.default_range).within(0, 256));
      all.push_back(Option(fmt::format("{}_prob", kind.name), Number, "how often")
                        .by_default(kind.default_probability)
                        .within(0, 1));
    }
    return all;
  }

  void apply(Sample& sample, RandomStream& random) const override {
    sample.image = truncate_to_bytes(sample.image);
    std::vector<Step> order = steps_;
    random.shuffle(order);
    for (const auto& [kind, range, probability] : order) {
      if (random.chance(probability)) kind->change(sample.image, kind->neutral + random.uniform(-range, range));
    }
  }
  bool training_only() const override { return true; }
  Reads reads() const override { return Reads::WholeNumbers; }

 private:
  struct Step {
    const Distortion* kind;
    double range, probability;
  };
  std::vector<Step> steps_;
};

const Register<Transform, Normalize> kNormalize(
    "Normalize", "(x / 255 - mean) / std, in RGB order.",
    {Option("mean", Numbers, "one for all channels, or one for each").by_default(0.5),
     Option("std", Numbers, "one for all channels, or one for each").by_default(0.5).at_least(1e-9)});
const Register<Transform, RandomDistort> kDistort("RandomDistort",
                                                  "Changes colours, in a random order. It gives 8-bit pixels.",
                                                  RandomDistort::options());

}  // namespace
}  // namespace dyseg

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
    const int channels = sample.image.channels();
    const size_t length = static_cast<size_t>(sample.image.cols) * channels;
    const std::vector<float> mean = along_row(mean_, "mean", channels, length);
    const std::vector<float> deviation = along_row(deviation_, "std", channels, length);
    cv::Mat result;
    sample.image.convertTo(result, CV_32F);
    for (int y = 0; y < result.rows; ++y) {
      auto* row = result.ptr<float>(y);
      for (size_t i = 0; i < length; ++i) row[i] = (row[i] / 255 - mean[i]) / deviation[i];
    }
    sample.image = result;
  }

 private:
  /// The per-channel values repeated along a row, so that the loop over a row vectorises.
  std::vector<float> along_row(const std::vector<double>& values, const char* name, int channels, size_t length) const {
    if (values.size() != 1 && std::ssize(values) != channels) {
      config_[name].fail("{} values for an image of {} channels. Give one, or one for each.", values.size(), channels);
    }
    std::vector<float> row(length);
    for (size_t i = 0; i < length; ++i) row[i] = static_cast<float>(values[i % values.size()]);
    return row;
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

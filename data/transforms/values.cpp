// Transforms that change values and leave the geometry alone.
#include <array>

#include <opencv2/imgproc.hpp>

#include <dyseg/data/images/color.h>
#include <dyseg/data/transforms/transform.h>
#include <dyseg/framework/registry.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

using enum Option::Type;

cv::Mat copy_to_recolor(const Sample& sample) {
  return sample.deep ? sample.image.clone() : truncate_to_bytes(sample.image);
}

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

  std::optional<Field> apply_lazily(const Field& image, std::vector<SizeChange>& /*changes*/) const override {
    return mapped(image, [this](const Tensor& pixels) {
      const Normalization by = per_channel(pixels.size(1));
      const auto on_device = [&](const std::vector<float>& values) {
        return from_vector({pixels.size(1)}, values, pixels.device());
      };
      return normalize_pixels(pixels, on_device(by.mean), on_device(by.deviation));
    });
  }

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
    sample.image = copy_to_recolor(sample);
    std::vector<Step> order = steps_;
    random.shuffle(order);
    for (const auto& [kind, range, probability] : order) {
      if (random.chance(probability)) kind->change(sample.image, kind->neutral + random.uniform(-range, range));
    }
  }
  bool training_only() const override { return true; }
  bool recolors() const override { return true; }
  Reads reads() const override { return Reads::WholeNumbers; }

 private:
  struct Step {
    const Distortion* kind;
    double range, probability;
  };
  std::vector<Step> steps_;
};

class RandomGrayscale : public Transform {
 public:
  explicit RandomGrayscale(const Options& options) : probability_(options.number("prob")) {}

  void apply(Sample& sample, RandomStream& random) const override {
    if (!random.chance(probability_)) return;
    sample.image = copy_to_recolor(sample);
    scale_saturation(sample.image, 0);
  }

  bool training_only() const override { return true; }
  bool recolors() const override { return true; }

 private:
  double probability_;
};

class RandomBlur : public Transform {
 public:
  explicit RandomBlur(const Options& options)
      : probability_(options.number("prob")), kind_(options.text("blur_type")) {}

  void apply(Sample& sample, RandomStream& random) const override {
    if (probability_ == 0 || !random.chance(1 / std::floor(1 / probability_))) return;
    const int side = static_cast<int>(random.integer(3, 9)) | 1;
    const double draw = random.uniform();
    const std::string kind = kind_ != "random" ? kind_ : draw < 0.3 ? "gaussian" : draw < 0.6 ? "median" : "blur";
    std::vector<cv::Mat> bands;  // OpenCV's median takes only some channel counts.
    cv::split(copy_to_recolor(sample), bands);
    for (cv::Mat& band : bands) {
      if (kind == "gaussian") cv::GaussianBlur(band, band, {side, side}, 0);
      if (kind == "median") cv::medianBlur(band, band, sample.deep ? std::min(side, 5) : side);  // Its limit on floats.
      if (kind == "blur") cv::blur(band, band, {side, side});
    }
    sample.image = cv::Mat();
    cv::merge(bands, sample.image);
  }

  bool training_only() const override { return true; }
  bool recolors() const override { return true; }

 private:
  double probability_;
  std::string kind_;
};

class RandomNoise : public Transform {
 public:
  explicit RandomNoise(const Options& options)
      : probability_(options.number("prob")), most_(options.number("max_sigma")) {}

  void apply(Sample& sample, RandomStream& random) const override {
    if (!random.chance(probability_)) return;
    const auto deviation = static_cast<float>(random.uniform(0, most_));
    const RandomKey key(random.integer(0, INT64_MAX - 1));
    cv::Mat noisy;
    sample.image.convertTo(noisy, CV_32F);
    auto* values = noisy.ptr<float>();
    const auto count = static_cast<int64_t>(noisy.total()) * noisy.channels();
    const auto [least, most] = sample.deep ? std::pair(-FLT_MAX, FLT_MAX) : std::pair(0.0F, 255.0F);
    for (int64_t i = 0; i < count; ++i) values[i] = std::clamp(values[i] + deviation * key.normal(i), least, most);
    sample.image = noisy;
  }

  bool training_only() const override { return true; }
  bool recolors() const override { return true; }

 private:
  double probability_, most_;
};

/// The data set reads the labels with that class.
class AddBackground : public Transform {
 public:
  explicit AddBackground(const Options& /*options*/) {}
  void apply(Sample& /*sample*/, RandomStream& /*random*/) const override {}
  Reads reads() const override { return Reads::Nothing; }
  std::optional<Field> apply_lazily(const Field& image, std::vector<SizeChange>& /*changes*/) const override {
    return image;
  }
};

const Register<Transform, AddBackground> kAddBackground(
    kAddsBackground,
    "Adds a class 0 for the pixels that have no other, which num_classes counts. It implies use_multilabel.", {});
const Register<Transform, RandomGrayscale> kGrayscale(
    "RandomGrayscale", "Puts an RGB image's luma into all three channels.",
    {Option("prob", Number, "how often").by_default(0.2).within(0, 1)});
const Register<Transform, RandomBlur> kBlur(
    "RandomBlur", "Blurs with a kernel of 3 to 9 pixels.",
    {Option("prob", Number, "how often; as in PaddleSeg, rounded up to one over a whole number")
         .by_default(0.1)
         .within(0, 1),
     Option("blur_type", Text, "the kernel").by_default("gaussian").one_of({"gaussian", "median", "blur", "random"})});
const Register<Transform, RandomNoise> kNoise(
    "RandomNoise", "Adds Gaussian noise.",
    {Option("prob", Number, "how often").by_default(0.5).within(0, 1),
     Option("max_sigma", Number, "the largest deviation").by_default(10).at_least(0)});
const Register<Transform, Normalize> kNormalize(
    "Normalize", "(x / 255 - mean) / std, in RGB order.",
    {Option("mean", Numbers, "one for all channels, or one for each").by_default(0.5),
     Option("std", Numbers, "one for all channels, or one for each").by_default(0.5).at_least(1e-9)});
const Register<Transform, RandomDistort> kDistort(
    "RandomDistort", "Changes colours, in a random order. Of 8-bit files it gives 8-bit pixels.",
    RandomDistort::options());

}  // namespace
}  // namespace dyseg

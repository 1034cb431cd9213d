// Transforms that move pixels. The label moves with the image.
#include <algorithm>
#include <cmath>
#include <map>

#include <opencv2/imgproc.hpp>

#include <dyseg/data/color.h>
#include <dyseg/data/transform.h>
#include <dyseg/framework/registry.h>

namespace dyseg {
namespace {

using enum Option::Type;

cv::Size to_cv(Size2 size) { return {static_cast<int>(size.width), static_cast<int>(size.height)}; }

/// Rounds half to even, as Python does.
cv::Size scaled(cv::Size size, double scale) {
  const auto side = [&](int length) { return std::max(1, static_cast<int>(std::nearbyint(length * scale))); };
  return {side(size.width), side(size.height)};
}

void resize_sample(Sample& sample, cv::Size size, int interpolation = cv::INTER_LINEAR) {
  if (size == sample.image.size()) return;
  cv::Mat image;
  cv::Mat label;
  cv::resize(as_float(sample.image), image, size, 0, 0, interpolation);
  if (!sample.label.empty()) cv::resize(sample.label, label, size, 0, 0, cv::INTER_NEAREST);
  sample.image = image;
  sample.label = label;
}

/// Pads at the bottom and right.
class Padder {
 public:
  explicit Padder(const Options& options)
      : image_values_(options.numbers("im_padding_value")), label_value_(options.number("label_padding_value")) {
    if (image_values_.size() != 1 && image_values_.size() != 3)
      options["im_padding_value"].fail("expected 1 or 3 values, found {}", image_values_.size());
  }

  static std::vector<Option> with_options(std::vector<Option> own) {
    own.push_back(
        Option("im_padding_value", Numbers, "one for all channels, or one for each").by_default(127.5).within(0, 255));
    own.push_back(Option("label_padding_value", Integer, "normally the ignore_index").by_default(255).within(0, 65535));
    return own;
  }

  void pad(Sample& sample, cv::Size size) const {
    if (!sample.fractions_matter && sample.image.depth() != CV_8U) sample.image = truncate_to_bytes(sample.image);
    if (size == sample.image.size()) return;
    const auto padded = [&](const cv::Mat& pixels, const cv::Scalar& value) {
      cv::Mat canvas;
      cv::copyMakeBorder(pixels, canvas, 0, size.height - pixels.rows, 0, size.width - pixels.cols,
                         cv::BORDER_CONSTANT | cv::BORDER_ISOLATED, value);
      return canvas;
    };
    const auto& v = image_values_;
    cv::Scalar value = v.size() == 1 ? cv::Scalar::all(v[0]) : cv::Scalar(v[0], v[1], v[2]);
    for (double& part : value.val) part = sample.fractions_matter ? part : std::floor(part);
    sample.image = padded(sample.fractions_matter ? as_float(sample.image) : sample.image, value);
    if (!sample.label.empty()) sample.label = padded(sample.label, label_value_);
  }

 private:
  std::vector<double> image_values_;
  double label_value_;
};

class ResizeStepScaling : public Transform {
 public:
  explicit ResizeStepScaling(const Options& options)
      : least_(options.number("min_scale_factor")),
        most_(options.number("max_scale_factor")),
        step_(options.number("scale_step_size")) {
    if (least_ > most_) options["min_scale_factor"].fail("{} is above max_scale_factor {}", least_, most_);
  }

  void apply(Sample& sample, RandomStream& random) const override {
    resize_sample(sample, scaled(sample.image.size(), draw_scale(random)));
  }
  bool training_only() const override { return true; }

 private:
  double draw_scale(RandomStream& random) const {
    if (step_ == 0) return random.uniform(least_, most_);
    const auto gaps = static_cast<int64_t>(std::min((most_ - least_) / step_ + 1, 1e9)) - 1;
    if (gaps == 0) return least_;
    return least_ + (most_ - least_) / static_cast<double>(gaps) * static_cast<double>(random.integer(0, gaps));
  }

  double least_, most_, step_;
};

class RandomPaddingCrop : public Transform {
 public:
  explicit RandomPaddingCrop(const Options& options) : size_(to_cv(options.size("crop_size"))), padder_(options) {}

  void apply(Sample& sample, RandomStream& random) const override {
    const cv::Size before = sample.image.size();
    const auto top = static_cast<int>(random.integer(0, std::max(before.height - size_.height, 0)));
    const auto left = static_cast<int>(random.integer(0, std::max(before.width - size_.width, 0)));
    // Cropping first gives the same pixels, and pads fewer.
    const cv::Rect window = cv::Rect({left, top}, size_) & cv::Rect({0, 0}, before);
    sample.image = sample.image(window);
    if (!sample.label.empty()) sample.label = sample.label(window);
    padder_.pad(sample, size_);
  }
  Reads reads() const override { return Reads::Nothing; }
  bool training_only() const override { return true; }

 private:
  cv::Size size_;
  Padder padder_;
};

class RandomHorizontalFlip : public Transform {
 public:
  explicit RandomHorizontalFlip(const Options& options) : probability_(options.number("prob")) {}

  void apply(Sample& sample, RandomStream& random) const override {
    if (!random.chance(probability_)) return;
    for (cv::Mat* pixels : {&sample.image, &sample.label}) {
      cv::Mat mirrored;
      if (!pixels->empty()) cv::flip(*pixels, mirrored, 1);
      *pixels = mirrored;
    }
  }
  Reads reads() const override { return Reads::Nothing; }
  bool training_only() const override { return true; }

 private:
  double probability_;
};

class Resize : public Transform {
 public:
  explicit Resize(const Options& options)
      : target_(to_cv(options.size("target_size"))),
        keep_ratio_(options.boolean("keep_ratio")),
        divisor_(static_cast<int>(options.integer("size_divisor"))) {
    const std::map<std::string, int> methods{{"NEAREST", cv::INTER_NEAREST},
                                             {"LINEAR", cv::INTER_LINEAR},
                                             {"CUBIC", cv::INTER_CUBIC},
                                             {"AREA", cv::INTER_AREA},
                                             {"LANCZOS4", cv::INTER_LANCZOS4}};
    for (const auto& [name, method] : methods) {
      if (options.text("interp") == name || options.text("interp") == "RANDOM") methods_.push_back(method);
    }
  }

  void apply(Sample& sample, RandomStream& random) const override {
    sample.changes.push_back({SizeChange::Kind::Resized, plane_of(sample.image)});
    resize_sample(sample, size_for(sample.image.size()), methods_[random.integer(0, std::ssize(methods_) - 1)]);
  }

 private:
  cv::Size size_for(cv::Size image) const {
    cv::Size size = target_;
    if (keep_ratio_) {
      const auto [target_short, target_long] = std::minmax(target_.width, target_.height);
      const auto [image_short, image_long] = std::minmax(image.width, image.height);
      size = scaled(image, std::min(1.0 * target_long / image_long, 1.0 * target_short / image_short));
    }
    const auto raised = [&](int side) { return (side + divisor_ - 1) / divisor_ * divisor_; };
    return {raised(size.width), raised(size.height)};
  }

  cv::Size target_;
  bool keep_ratio_;
  int divisor_;
  std::vector<int> methods_;
};

class Padding : public Transform {
 public:
  explicit Padding(const Options& options)
      : config_(options["target_size"]), target_(to_cv(options.size("target_size"))), padder_(options) {}

  void apply(Sample& sample, RandomStream& /*random*/) const override {
    if (sample.image.cols > target_.width || sample.image.rows > target_.height) {
      config_.fail("Padding to {} x {} got a larger image, {} x {}. Raise the target, or Resize first.", target_.width,
                   target_.height, sample.image.cols, sample.image.rows);
    }
    sample.changes.push_back({SizeChange::Kind::Padded, plane_of(sample.image)});
    padder_.pad(sample, target_);
  }

 private:
  Value config_;
  cv::Size target_;
  Padder padder_;
};

const Register<Transform, ResizeStepScaling> kStepScaling(
    "ResizeStepScaling", "Scales by one of some evenly spaced factors.",
    {Option("min_scale_factor", Number, "the smallest factor").by_default(0.75).within(0.001, 100),
     Option("max_scale_factor", Number, "the largest factor").by_default(1.25).within(0.001, 100),
     Option("scale_step_size", Number, "their spacing; 0 for any factor").by_default(0.25).at_least(0)});
const Register<Transform, RandomPaddingCrop> kCrop(
    "RandomPaddingCrop", "Cuts a random window, padding an image that is too small.",
    Padder::with_options({Option("crop_size", Size, "the window").by_default(Value::numbers({512, 512}))}));
const Register<Transform, RandomHorizontalFlip> kFlip(
    "RandomHorizontalFlip", "Mirrors left and right.",
    {Option("prob", Number, "how often").by_default(0.5).within(0, 1)});
const Register<Transform, Resize> kResize(
    "Resize", "Resizes to a given size. Evaluation takes it back.",
    {Option("target_size", Size, "the new size").by_default(Value::numbers({512, 512})),
     Option("interp", Text, "for the image")
         .by_default("LINEAR")
         .one_of({"NEAREST", "LINEAR", "CUBIC", "AREA", "LANCZOS4", "RANDOM"}),
     Option("keep_ratio", Boolean, "fit inside the target instead of filling it").by_default(false),
     Option("size_divisor", Integer, "raise each side to a multiple of this").by_default(1).within(1, 4096)});
const Register<Transform, Padding> kPadding("Padding", "Pads at the bottom and right. Evaluation takes it back.",
                                            Padder::with_options({Option("target_size", Size, "the new size")}));

}  // namespace
}  // namespace dyseg

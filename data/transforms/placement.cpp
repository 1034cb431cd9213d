// Transforms that crop, pad, mirror and turn. The label moves with the image.
#include <cmath>
#include <map>
#include <numbers>

#include <opencv2/imgproc.hpp>

#include <dyseg/data/images/color.h>
#include <dyseg/data/transforms/transform.h>
#include <dyseg/framework/registry.h>

namespace dyseg {
namespace {

using enum Option::Type;

/// What fills the pixels that an image does not cover.
class Filler {
 public:
  explicit Filler(const Options& options)
      : config_(options["im_padding_value"]),
        image_values_(options.numbers("im_padding_value")),
        label_value_(options.number("label_padding_value")) {}

  static std::vector<Option> with_options(std::vector<Option> own) {
    own.push_back(
        Option("im_padding_value", Numbers, "one for all channels, or one for each").by_default(127.5).within(0, 255));
    own.push_back(Option("label_padding_value", Integer, "a job takes the data set's ignore_index")
                      .by_default(255)
                      .within(0, 65535));
    return own;
  }

  std::vector<float> image_values() const { return {image_values_.begin(), image_values_.end()}; }

  /// A sample of `size` that is all filler, in the types of `like`.
  Sample blank(const Sample& like, Size2 size) const {
    const int channels = like.image.channels();
    const bool uniform = std::equal(image_values_.begin() + 1, image_values_.end(), image_values_.begin());
    if (!uniform && std::ssize(image_values_) != channels)
      config_.fail("{} values for an image of {} channels", image_values_.size(), channels);
    cv::Mat row(1, static_cast<int>(size.width), CV_32FC(channels));
    for (int64_t i = 0; i < size.width * channels; ++i)
      row.ptr<float>()[i] = static_cast<float>(image_values_[i % image_values_.size()]);
    const auto repeated = [&](const cv::Mat& one) { return cv::repeat(one, static_cast<int>(size.height), 1); };
    const cv::Mat label_row(1, row.cols * like.label.channels(), CV_16U, cv::Scalar(label_value_));
    return {repeated(like.image.depth() == CV_8U ? truncate_to_bytes(row) : row),
            like.label.empty() ? cv::Mat() : repeated(label_row.reshape(like.label.channels()))};
  }

  /// At the bottom and right.
  void pad(Sample& sample, Size2 size) const {
    if (size == sample.size()) return;
    if (sample.fractions_matter) sample.image = as_float(sample.image);
    const Sample canvas = blank(sample, size);
    const cv::Rect corner({0, 0}, sample.image.size());
    sample.image.copyTo(canvas.image(corner));
    if (!sample.label.empty()) sample.label.copyTo(canvas.label(corner));
    sample.image = canvas.image;
    sample.label = canvas.label;
  }

 private:
  Value config_;
  std::vector<double> image_values_;
  double label_value_;
};

class RandomPaddingCrop : public Transform {
 public:
  explicit RandomPaddingCrop(const Options& options)
      : size_(options.size("crop_size")),
        filler_(options),
        most_share_(options.number("category_max_ratio")),
        ignore_index_(options.integer("ignore_index")),
        redraws_(options.integer("loop_times")) {}

  void apply(Sample& sample, RandomStream& random) const override {
    const Size2 before = sample.size();
    // Cropping first gives the same pixels, and pads fewer.
    const auto draw = [&] {
      const int64_t top = start_along(before.height, size_.height, sample.focus ? sample.focus->y : -1, random);
      const int64_t left = start_along(before.width, size_.width, sample.focus ? sample.focus->x : -1, random);
      return Box{top, left, size_.height, size_.width} & Box::of(before);
    };
    Box window = draw();
    const bool choosy = most_share_ < 1 && (sample.unread || !sample.label.empty());
    for (int64_t i = 0; choosy && i < redraws_ && !is_varied(sample.label_in(window).reshape(1)); ++i) window = draw();
    sample.cut(window);
    filler_.pad(sample, size_);
  }

  bool training_only() const override { return true; }
  Reads reads() const override { return Reads::Nothing; }
  bool crops() const override { return true; }
  Size2 largest_size(Size2 /*before*/) const override { return size_; }

 private:
  /// A `focus` that is not negative comes to lie in the window's middle half, as far as the edges allow.
  static int64_t start_along(int64_t whole, int64_t window, double focus, RandomStream& random) {
    const int64_t last = std::max<int64_t>(whole - window, 0);
    if (focus < 0) return random.integer(0, last);
    const auto place = static_cast<int64_t>(focus * static_cast<double>(whole));
    return std::clamp<int64_t>(place - random.integer(window / 4, window * 3 / 4), 0, last);
  }

  bool is_varied(const cv::Mat_<uint16_t>& label) const {
    std::vector<int64_t> pixels(65536);
    int64_t total = 0;
    for (int y = 0; y < label.rows; ++y) {
      for (int x = 0; x < label.cols; ++x) {
        const int counts = label(y, x) == ignore_index_ ? 0 : 1;
        pixels[label(y, x)] += counts;
        total += counts;
      }
    }
    return static_cast<double>(*std::max_element(pixels.begin(), pixels.end())) <
           most_share_ * static_cast<double>(total);
  }

  Size2 size_;
  Filler filler_;
  double most_share_;
  int64_t ignore_index_, redraws_;
};

/// Pads to largest_size(). Evaluation takes it back.
class FixedPadding : public Transform {
 public:
  explicit FixedPadding(const Options& options) : filler_(options) {}

  void apply(Sample& sample, RandomStream& /*random*/) const override {
    sample.changes.push_back({SizeChange::Kind::Padded, sample.size()});
    filler_.pad(sample, largest_size(sample.size()));
  }

  std::optional<Field> apply_lazily(const Field& image, std::vector<SizeChange>& changes) const override {
    changes.push_back({SizeChange::Kind::Padded, image.size});
    return padded(image, largest_size(image.size), filler_.image_values());
  }

 private:
  Filler filler_;
};

class Padding : public FixedPadding {
 public:
  explicit Padding(const Options& options)
      : FixedPadding(options), config_(options["target_size"]), target_(options.size("target_size")) {}

  Size2 largest_size(Size2 before) const override {
    if (before.width > target_.width || before.height > target_.height) {
      config_.fail("Padding to {} x {} got a larger image, {} x {}. Raise the target, or Resize first.", target_.width,
                   target_.height, before.width, before.height);
    }
    return target_;
  }

 private:
  Value config_;
  Size2 target_;
};

class PaddingByAspectRatio : public FixedPadding {
 public:
  explicit PaddingByAspectRatio(const Options& options)
      : FixedPadding(options), ratio_(options.number("aspect_ratio")) {}

  Size2 largest_size(Size2 before) const override {
    return {std::max(before.height, static_cast<int64_t>(static_cast<double>(before.width) / ratio_)),
            std::max(before.width, static_cast<int64_t>(static_cast<double>(before.height) * ratio_))};
  }

 private:
  double ratio_;
};

class PaddingToMultiple : public FixedPadding {
 public:
  explicit PaddingToMultiple(const Options& options)
      : FixedPadding(options), divisor_(options.integer("size_divisor")) {}

  Size2 largest_size(Size2 before) const override {
    const auto raised = [&](int64_t side) { return (side + divisor_ - 1) / divisor_ * divisor_; };
    return {raised(before.height), raised(before.width)};
  }

 private:
  int64_t divisor_;
};

class RandomTranspose : public Transform {
 public:
  explicit RandomTranspose(const Options& options) : probability_(options.number("prob")) {}

  void apply(Sample& sample, RandomStream& random) const override {
    if (!random.chance(probability_)) return;
    sample.image = transposed(sample.image);
    if (!sample.label.empty()) sample.label = transposed(sample.label);
  }
  bool training_only() const override { return true; }
  Reads reads() const override { return Reads::Nothing; }
  Size2 largest_size(Size2 before) const override { return std::max(before.height, before.width); }

 private:
  double probability_;
};

class RandomFlip : public Transform {
 public:
  RandomFlip(const Options& options, int opencv_axis) : probability_(options.number("prob")), axis_(opencv_axis) {}

  void apply(Sample& sample, RandomStream& random) const override {
    if (!random.chance(probability_)) return;
    for (cv::Mat* pixels : {&sample.image, &sample.label}) {
      cv::Mat mirrored;
      if (!pixels->empty()) cv::flip(*pixels, mirrored, axis_);
      *pixels = mirrored;
    }
  }

  bool training_only() const override { return true; }
  Reads reads() const override { return Reads::Nothing; }

 private:
  double probability_;
  int axis_;
};

class RandomRotation : public Transform {
 public:
  explicit RandomRotation(const Options& options) : most_degrees_(options.number("max_rotation")), filler_(options) {}

  void apply(Sample& sample, RandomStream& random) const override {
    if (most_degrees_ == 0) return;
    const double degrees = random.uniform(-most_degrees_, most_degrees_);
    const cv::Point pivot(sample.image.cols / 2, sample.image.rows / 2);
    const Size2 size = turned(sample.size(), degrees);
    cv::Mat_<double> matrix = cv::getRotationMatrix2D(pivot, degrees, 1);
    matrix(0, 2) += static_cast<double>(size.width) / 2 - pivot.x;
    matrix(1, 2) += static_cast<double>(size.height) / 2 - pivot.y;
    sample.image = as_float(sample.image);
    const Sample corner = filler_.blank(sample, 1);
    cv::Scalar image_value;
    for (int c = 0; c < 4; ++c) image_value[c] = corner.image.ptr<float>()[c % corner.image.channels()];
    const auto warped = [&](const cv::Mat& pixels, int method, const cv::Scalar& outside) {
      cv::Mat result;
      cv::warpAffine(pixels, result, matrix, to_cv(size), method, cv::BORDER_CONSTANT, outside);
      return result;
    };
    sample.image = warped(sample.image, cv::INTER_LINEAR, image_value);
    if (!sample.label.empty())
      sample.label = warped(sample.label, cv::INTER_NEAREST, cv::Scalar::all(*corner.label.ptr<uint16_t>()));
  }

  bool training_only() const override { return true; }

  Size2 largest_size(Size2 before) const override {
    const auto diagonal = static_cast<int64_t>(std::hypot(before.height, before.width));
    const double sine = std::sin(std::min(most_degrees_, 90.0) * std::numbers::pi / 180);
    const auto side = [&](int64_t own, int64_t other) {
      return std::min(diagonal, own + static_cast<int64_t>(sine * static_cast<double>(other)));
    };
    return {side(before.height, before.width), side(before.width, before.height)};
  }

 private:
  static Size2 turned(Size2 size, double degrees) {
    const double sine = std::abs(std::sin(degrees * std::numbers::pi / 180));
    const double cosine = std::abs(std::cos(degrees * std::numbers::pi / 180));
    const auto side = [&](int64_t own, int64_t other) {
      return std::max<int64_t>(
          1, static_cast<int64_t>(static_cast<double>(own) * cosine + static_cast<double>(other) * sine));
    };
    return {side(size.height, size.width), side(size.width, size.height)};
  }

  double most_degrees_;
  Filler filler_;
};

Option chance(double by_default) { return Option("prob", Number, "how often").by_default(by_default).within(0, 1); }

const Register<Transform, RandomPaddingCrop> kCrop(
    "RandomPaddingCrop", "Cuts a random window, padding an image that is too small.",
    Filler::with_options({Option("crop_size", Size, "the window").by_default(Value::numbers({512, 512})),
                          Option("category_max_ratio", Number, "draw again if one class has this share of the window")
                              .by_default(1.0)
                              .within(0, 1),
                          Option("loop_times", Integer, "the most new draws").by_default(10).within(0, 1000),
                          Option("ignore_index", Integer, "a job takes the data set's").by_default(255)}));
const Register<Transform, Padding> kPadding("Padding", "Pads at the bottom and right. Evaluation takes it back.",
                                            Filler::with_options({Option("target_size", Size, "the new size")}));
const Register<Transform, PaddingByAspectRatio> kByAspect(
    "PaddingByAspectRatio", "Pads at the bottom or right. Evaluation takes it back.",
    Filler::with_options({Option("aspect_ratio", Number, "width over height").by_default(1.0).within(0.01, 100)}));
const Register<Transform, PaddingToMultiple> kToMultiple(
    "PaddingToMultiple",
    "Pads at the bottom and right, so that the model's strides divide the sides. Evaluation takes it back.",
    Filler::with_options(
        {Option("size_divisor", Integer, "the model's largest stride").by_default(32).within(1, 4096)}));
const Register<Transform, RandomTranspose> kTranspose(
    "RandomTranspose", "Swaps the axes of a square crop. With both flips, that gives every quarter turn.",
    {chance(0.5)});
const Register<Transform, RandomFlip> kHorizontal("RandomHorizontalFlip", "Mirrors left and right.", {chance(0.5)}, 1);
const Register<Transform, RandomFlip> kVertical("RandomVerticalFlip", "Mirrors top and bottom.", {chance(0.1)}, 0);
const Register<Transform, RandomRotation> kRotation(
    "RandomRotation", "Turns about the centre, on a canvas that grows to fit.",
    Filler::with_options({Option("max_rotation", Number, "in degrees, either way").by_default(15).within(0, 360)}));

}  // namespace

}  // namespace dyseg

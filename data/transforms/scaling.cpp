// Transforms that resize. The label takes its nearest pixel.
#include <cmath>
#include <map>

#include <opencv2/imgproc.hpp>

#include <dyseg/data/transforms/transform.h>
#include <dyseg/framework/registry.h>

namespace dyseg {
namespace {

using enum Option::Type;

int64_t long_side(Size2 size) { return std::max(size.height, size.width); }
int64_t short_side(Size2 size) { return std::min(size.height, size.width); }

/// Rounds half to even, as Python does.
Size2 scaled(Size2 size, double scale) {
  const auto side = [&](int64_t length) {
    return std::max<int64_t>(1, std::llrint(static_cast<double>(length) * scale));
  };
  return {side(size.height), side(size.width)};
}

Size2 scaled(Size2 size, int64_t new_side, int64_t old_side) {
  return scaled(size, static_cast<double>(new_side) / static_cast<double>(old_side));
}

class RandomScaling : public Transform {
 public:
  bool training_only() const override { return true; }
  bool puts_off_resizing() const override { return true; }
};

class ResizeStepScaling : public RandomScaling {
 public:
  explicit ResizeStepScaling(const Options& options)
      : least_(options.number("min_scale_factor")),
        most_(options.number("max_scale_factor")),
        step_(options.number("scale_step_size")) {
    if (least_ > most_) options["min_scale_factor"].fail("{} is above max_scale_factor {}", least_, most_);
  }

  void apply(Sample& sample, RandomStream& random) const override {
    sample.pending_size = scaled(sample.size(), draw_scale(random));
  }
  Size2 largest_size(Size2 before) const override { return scaled(before, most_); }
  std::optional<Size2> smallest_size(Size2 before) const override { return scaled(before, least_); }

 private:
  double draw_scale(RandomStream& random) const {
    if (step_ == 0) return random.uniform(least_, most_);
    const auto gaps = static_cast<int64_t>(std::min((most_ - least_) / step_ + 1, 1e9)) - 1;
    if (gaps == 0) return least_;
    return least_ + (most_ - least_) / static_cast<double>(gaps) * static_cast<double>(random.integer(0, gaps));
  }

  double least_, most_, step_;
};

class ResizeRangeScaling : public RandomScaling {
 public:
  explicit ResizeRangeScaling(const Options& options)
      : least_(options.number("min_value")), most_(options.number("max_value")) {
    if (least_ > most_) options["min_value"].fail("{} is above max_value {}", least_, most_);
  }

  void apply(Sample& sample, RandomStream& random) const override {
    sample.pending_size = with_long_side(sample.size(), random.uniform(least_, most_));
  }
  Size2 largest_size(Size2 before) const override { return with_long_side(before, most_); }
  std::optional<Size2> smallest_size(Size2 before) const override { return with_long_side(before, least_); }

 private:
  static Size2 with_long_side(Size2 size, double side) { return scaled(size, std::llround(side), long_side(size)); }

  double least_, most_;
};

class RandomScaleAspect : public RandomScaling {
 public:
  explicit RandomScaleAspect(const Options& options)
      : least_area_(options.number("min_scale")), ratio_(options.number("aspect_ratio")) {}

  void apply(Sample& sample, RandomStream& random) const override {
    const Size2 size = sample.size();
    for (int tries = 0; tries < 10 && least_area_ != 0 && ratio_ != 0; ++tries) {
      const double area = static_cast<double>(size.area()) * random.uniform(least_area_, 1);
      const double ratio = random.uniform(ratio_, 1 / ratio_);
      Size2 window(static_cast<int64_t>(std::sqrt(area / ratio)), static_cast<int64_t>(std::sqrt(area * ratio)));
      if (random.chance(0.5)) std::swap(window.height, window.width);
      if (window.area() == 0 || window.height >= size.height || window.width >= size.width) continue;
      sample.cut({random.integer(0, size.height - window.height - 1), random.integer(0, size.width - window.width - 1),
                  window.height, window.width});
      sample.pending_size = size;
      return;
    }
  }

 private:
  double least_area_, ratio_;
};

/// Resizes to largest_size(). Evaluation takes it back.
class FixedResize : public Transform {
 public:
  void apply(Sample& sample, RandomStream& random) const override {
    sample.changes.push_back({SizeChange::Kind::Resized, sample.size()});
    sample.pending_size = largest_size(sample.size());
    const int method = methods[random.integer(0, std::ssize(methods) - 1)];
    if (method == cv::INTER_LINEAR) return;
    sample.label = sample.label_in(Box::of(sample.size()));
    cv::Mat image;
    cv::resize(as_float(sample.image), image, to_cv(sample.size()), 0, 0, method);
    sample.image = image;
  }

  bool puts_off_resizing() const override { return methods == std::vector<int>{cv::INTER_LINEAR}; }

  std::optional<Field> apply_lazily(const Field& image, std::vector<SizeChange>& changes) const override {
    if (!puts_off_resizing()) return std::nullopt;
    changes.push_back({SizeChange::Kind::Resized, image.size});
    return resized(image, largest_size(image.size));
  }

 protected:
  std::vector<int> methods{cv::INTER_LINEAR};
};

class Resize : public FixedResize {
 public:
  explicit Resize(const Options& options)
      : target_(options.size("target_size")),
        keep_ratio_(options.boolean("keep_ratio")),
        divisor_(options.integer("size_divisor")) {
    const std::map<std::string, int> known{{"NEAREST", cv::INTER_NEAREST},
                                           {"LINEAR", cv::INTER_LINEAR},
                                           {"CUBIC", cv::INTER_CUBIC},
                                           {"AREA", cv::INTER_AREA},
                                           {"LANCZOS4", cv::INTER_LANCZOS4}};
    methods.clear();
    for (const auto& [name, method] : known) {
      if (options.text("interp") == name || options.text("interp") == "RANDOM") methods.push_back(method);
    }
  }

  Size2 largest_size(Size2 before) const override {
    Size2 size = target_;
    if (keep_ratio_)
      size = std::min(scaled(before, long_side(target_), long_side(before)),
                      scaled(before, short_side(target_), short_side(before)));
    const auto raised = [&](int64_t side) { return (side + divisor_ - 1) / divisor_ * divisor_; };
    return {raised(size.height), raised(size.width)};
  }

 private:
  Size2 target_;
  bool keep_ratio_;
  int64_t divisor_;
};

class LimitLong : public FixedResize {
 public:
  LimitLong(const Options& options, const char* least_key, const char* most_key)
      : least_(options.has(least_key) ? options.integer(least_key) : 1),
        most_(options.has(most_key) ? options.integer(most_key) : INT64_MAX) {
    if (least_ > most_) options[least_key].fail("{} is above {} {}", least_, most_key, most_);
  }

  Size2 largest_size(Size2 before) const override {
    return scaled(before, std::clamp(long_side(before), least_, most_), long_side(before));
  }

 private:
  int64_t least_, most_;
};

class ResizeByShort : public FixedResize {
 public:
  explicit ResizeByShort(const Options& options)
      : choices_(options.integers("short_size")), most_(options.number("max_size")) {}

  void apply(Sample& sample, RandomStream& random) const override {
    sample.changes.push_back({SizeChange::Kind::Resized, sample.size()});
    sample.pending_size = with_short_side(sample.size(), choices_[random.integer(0, std::ssize(choices_) - 1)]);
  }

  bool training_only() const override { return choices_.size() > 1; }
  Size2 largest_size(Size2 before) const override {
    return with_short_side(before, *std::max_element(choices_.begin(), choices_.end()));
  }

 private:
  Size2 with_short_side(Size2 before, int64_t side) const {
    const double fitting = most_ * static_cast<double>(short_side(before)) / static_cast<double>(long_side(before));
    return scaled(before, static_cast<int64_t>(std::min(static_cast<double>(side), fitting)), short_side(before));
  }

  std::vector<int64_t> choices_;
  double most_;
};

Option side(const char* name, const char* help) { return Option(name, Integer, help).within(1, 1'000'000); }

const Register<Transform, ResizeStepScaling> kStepScaling(
    "ResizeStepScaling", "Scales by one of some evenly spaced factors.",
    {Option("min_scale_factor", Number, "the smallest factor").by_default(0.75).within(0.001, 100),
     Option("max_scale_factor", Number, "the largest factor").by_default(1.25).within(0.001, 100),
     Option("scale_step_size", Number, "their spacing; 0 for any factor").by_default(0.25).at_least(0)});
const Register<Transform, ResizeRangeScaling> kRangeScaling("ResizeRangeScaling", "Scales to a random long side.",
                                                            {side("min_value", "the shortest").by_default(400),
                                                             side("max_value", "the longest").by_default(600)});
const Register<Transform, RandomScaleAspect> kScaleAspect(
    "RandomScaleAspect", "Cuts a random window and stretches it to the image's size.",
    {Option("min_scale", Number, "the least share of the area").by_default(0.5).within(0, 1),
     Option("aspect_ratio", Number, "the window's is between this and its inverse").by_default(0.33).at_least(0)});
const Register<Transform, Resize> kResize(
    "Resize", "Resizes to a given size. Evaluation takes it back.",
    {Option("target_size", Size, "the new size").by_default(Value::numbers({512, 512})),
     Option("interp", Text, "for the image")
         .by_default("LINEAR")
         .one_of({"NEAREST", "LINEAR", "CUBIC", "AREA", "LANCZOS4", "RANDOM"}),
     Option("keep_ratio", Boolean, "fit inside the target instead of filling it").by_default(false),
     Option("size_divisor", Integer, "raise each side to a multiple of this").by_default(1).within(1, 4096)});
const Register<Transform, LimitLong> kByLong("ResizeByLong", "Scales to a given long side. Evaluation takes it back.",
                                             {side("long_size", "the long side")}, "long_size", "long_size");
const Register<Transform, LimitLong> kLimitLong(
    "LimitLong", "Scales an image whose long side is out of bounds. Evaluation takes it back.",
    {side("max_long", "the upper bound").optional(), side("min_long", "the lower bound").optional()}, "min_long",
    "max_long");
const Register<Transform, ResizeByShort> kByShort(
    "ResizeByShort", "Scales to a given short side. Evaluation takes it back.",
    {Option("short_size", Integers, "the short side; in training, a list to draw from").within(1, 1'000'000),
     Option("max_size", Number, "the most for the long side").by_default(1e10).at_least(1)});

}  // namespace

}  // namespace dyseg

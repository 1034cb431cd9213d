// Ronneberger et al., "U-Net" (2015), as PaddleSeg builds it: padded, and with batch norm.
#include <cmath>

#include <dyseg/framework/registry.h>
#include <dyseg/models/layers.h>
#include <dyseg/models/model.h>

namespace dyseg {
namespace {

constexpr int kLevels = 4;

class UNet : public SegmentationModel {
 public:
  static constexpr bool kRunsTuned = true;

  explicit UNet(const Options& options)
      : classes_(options.integer("num_classes")),
        in_channels_(options.integer("in_channels")),
        align_corners_(options.boolean("align_corners")) {
    const auto width = [base = options.integer("base_channels")](int level) {
      return base << std::clamp(level, 0, kLevels - 1);
    };
    down_.push_back(add_pair("encode.double_conv", 0, in_channels_, width(0)));
    for (int i = 0; i < kLevels; ++i)
      down_.push_back(add_pair(fmt::format("encode.down_sample_list.{}", i), 1, width(i), width(i + 1)));
    for (int i = 0; i < kLevels; ++i) {
      const std::string name = fmt::format("decode.up_sample_list.{}", i);
      const int level = kLevels - 1 - i;
      const int64_t rising = options.boolean("use_deconv") ? width(level - 1) / 2 : width(level);
      const float xavier = std::sqrt(0.5F / static_cast<float>(width(level) + rising));
      if (options.boolean("use_deconv"))
        doublings_.push_back(&add<ConvTranspose2d>(name + ".deconv", width(level), rising, 2, xavier));
      up_.push_back(add_pair(name + ".double_conv", 0, rising + width(level), width(level - 1)));
    }
    classifier_ = &add<Conv2d>("cls", width(0), classes_, Conv2dOptions{.kernel = 3});
  }

  std::vector<Logits> operator()(const Tensor& image) const override {
    std::vector<Tensor> skips;
    Tensor x = through(down_[0], image);
    for (int i = 1; i <= kLevels; ++i) {
      skips.push_back(x);
      x = through(down_[i], max_pool2d(x, {.kernel = 2, .stride = 2}));
    }
    for (int i = 0; i < kLevels; ++i, skips.pop_back()) {
      if (!doublings_.empty()) x = (*doublings_[i])(x);
      // After a doubling, this makes up for an odd side, which PaddleSeg cannot take.
      x = concat({resize_like(x, skips.back(), align_corners_), skips.back()});
      x = through(up_[i], std::move(x));
    }
    return {{(*classifier_)(x), image, align_corners_}};
  }

  int64_t output_count() const override { return 1; }
  int64_t num_classes() const override { return classes_; }
  int64_t in_channels() const override { return in_channels_; }
  std::vector<std::string> classifiers() const override { return {classifier_->path()}; }
  /// PaddleSeg stores the classifier twice.
  void adapt_stored(NamedTensors& stored) const override {
    for (const char* copy : {"conv.weight", "conv.bias"}) stored.erase(copy);
  }

 private:
  using Pair = std::vector<const ConvBn*>;

  Pair add_pair(const std::string& name, int first_index, int64_t in, int64_t out) {
    return {&add<ConvBn>(fmt::format("{}.{}", name, first_index), in, out, Conv2dOptions{.kernel = 3}),
            &add<ConvBn>(fmt::format("{}.{}", name, first_index + 1), out, out, Conv2dOptions{.kernel = 3})};
  }

  int64_t classes_, in_channels_;
  bool align_corners_;
  std::vector<Pair> down_, up_;
  std::vector<const ConvTranspose2d*> doublings_;
  const Conv2d* classifier_;
};

using enum Option::Type;

const Register<SegmentationModel, UNet> kUNet(
    "UNet", "An encoder and a decoder, joined at every level. It keeps fine detail, and needs no pretrained weights.",
    {Option("num_classes", Integer, "a job takes the data set's").within(1, 4096), align_corners_option(),
     Option("use_deconv", Boolean, "enlarge by transposed convolutions").by_default(false),
     Option("base_channels", Integer, "of the first level; PaddleSeg's weights need 64").by_default(64).within(2, 1024),
     Option("in_channels", Integer, "a job takes the data set's img_channels").by_default(3).within(1, 4096),
     Option("pretrained", Text, "the whole model's weights: a file or a URL").optional()});

}  // namespace
}  // namespace dyseg

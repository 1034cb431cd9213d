// Chen et al., "Rethinking Atrous Convolution" (2017) and "Encoder-Decoder with Atrous Separable Convolution" (2018),
// as PaddleSeg builds them.
#include <dyseg/framework/registry.h>
#include <dyseg/models/layers.h>
#include <dyseg/models/model.h>

namespace dyseg {
namespace {

enum class Version { V3, V3Plus };

/// Fuses a map's views at several dilations with its mean.
class AtrousPyramid : public Module {
 public:
  AtrousPyramid(int64_t in, const Options& options, bool separable) {
    const int64_t out = options.integer("aspp_out_channels");
    for (const int64_t ratio : options.integers("aspp_ratios")) {
      const std::string name = fmt::format("aspp_blocks.{}", views_.size());
      if (ratio == 1) {
        views_.emplace_back(std::cref(add<ConvBn>(name, in, out, Conv2dOptions{})));
      } else {
        views_.emplace_back(std::cref(add<Conv3x3>(name, in, out, Conv3x3::Form{separable, ratio})));
      }
    }
    on_mean_ = &add<ConvBn>("global_avg_pool.1", in, out, Conv2dOptions{.bias = false});
    fuse_ = &add<ConvBn>("conv_bn_relu", (std::ssize(views_) + 1) * out, out, Conv2dOptions{});
    dropout_ = &add<Dropout>("dropout", options.real("dropout_prob"));
  }

  Tensor operator()(const Tensor& x) const {
    const auto scope = enter();
    const Tensor mean = (*on_mean_)(adaptive_avg_pool2d(x, 1));
    std::vector<Tensor> parts;
    parts.reserve(views_.size() + 1);
    for (const auto& view : views_) parts.push_back(view(x));
    parts.push_back(resize_like(mean, x));
    return (*dropout_)((*fuse_)(concat(std::exchange(parts, {}))));
  }

 private:
  std::vector<std::function<Tensor(const Tensor&)>> views_;
  const ConvBn *on_mean_, *fuse_;
  const Dropout* dropout_;
};

/// Sharpens the pyramid's result with an early stage of the backbone.
class Decoder : public Module {
 public:
  static constexpr int64_t kDetail = 48, kWidth = 256;

  Decoder(int64_t shallow, int64_t deep, bool align_corners)
      : align_corners_(align_corners),
        reduce_(add<ConvBn>("conv_bn_relu1", shallow, kDetail, Conv2dOptions{})),
        refine_{&add<Conv3x3>("conv_bn_relu2", deep + kDetail, kWidth, Conv3x3::Form{.separable = true}),
                &add<Conv3x3>("conv_bn_relu3", kWidth, kWidth, Conv3x3::Form{.separable = true})} {}

  Tensor operator()(const Tensor& shallow, const Tensor& deep) const {
    const auto scope = enter();
    const Tensor detail = reduce_(shallow);
    return through(refine_, concat({resize_like(deep, detail, align_corners_), detail}));
  }

 private:
  bool align_corners_;
  ConvBn& reduce_;
  std::vector<const Conv3x3*> refine_;
};

class DeepLab : public ModelOnBackbone {
 public:
  DeepLab(const Options& options, Version version)
      : ModelOnBackbone(options,
                        version == Version::V3 ? Taps{1, 1, "one stage"} : Taps{2, 2, "[shallow stage, deep stage]"}),
        align_corners_(options.boolean("align_corners")),
        pyramid_(add<AtrousPyramid>("head.aspp", feature_channels().back(), options, version == Version::V3Plus)) {
    const int64_t width = options.integer("aspp_out_channels");
    if (version == Version::V3) {
      classifier_ = &add<Conv2d>("head.cls", width, num_classes(), Conv2dOptions{});
      return;
    }
    decoder_ = &add<Decoder>("head.decoder", feature_channels().front(), width, align_corners_);
    classifier_ = &add<Conv2d>("head.decoder.conv", Decoder::kWidth, num_classes(), Conv2dOptions{});
  }

  std::vector<Logits> operator()(const Tensor& image) const override {
    const std::vector<Tensor> taps = features(image);
    const Tensor fused = pyramid_(taps.back());
    return {{(*classifier_)(decoder_ == nullptr ? fused : (*decoder_)(taps.front(), fused)), image, align_corners_}};
  }

  int64_t output_count() const override { return 1; }
  std::vector<std::string> classifiers() const override { return {classifier_->path()}; }

 private:
  bool align_corners_;
  AtrousPyramid& pyramid_;
  const Decoder* decoder_ = nullptr;
  const Conv2d* classifier_;
};

std::vector<Option> deeplab_options(const char* about_stages, const std::vector<double>& stages) {
  using enum Option::Type;
  return ModelOnBackbone::with_common_options(
      {Option("backbone_indices", Integers, about_stages).by_default(Value::numbers(stages)),
       Option("aspp_ratios", Integers, "the pyramid's dilations; twice these suit an output_stride of 8")
           .by_default(Value::numbers({1, 6, 12, 18}))
           .within(1, 256),
       Option("aspp_out_channels", Integer, "channels of each view").by_default(256).within(1, 65536),
       align_corners_option(), dropout_option(), data_format_option()});
}

const Register<SegmentationModel, DeepLab> kV3("DeepLabV3",
                                               "Convolutions at several dilations on a backbone's last stage.",
                                               deeplab_options("the stage for the pyramid", {3}), Version::V3);
const Register<SegmentationModel, DeepLab> kV3Plus(
    "DeepLabV3P", "DeepLabV3 with separable convolutions, and a decoder for sharper edges.",
    deeplab_options("the stages for the decoder and for the pyramid", {0, 3}), Version::V3Plus);

}  // namespace
}  // namespace dyseg

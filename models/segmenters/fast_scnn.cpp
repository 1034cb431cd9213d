// Poudel et al., "Fast-SCNN" (2019), as PaddleSeg builds it.
#include <dyseg/framework/registry.h>
#include <dyseg/models/heads.h>
#include <dyseg/models/model.h>

namespace dyseg {
namespace {

constexpr int64_t kDetail = 64, kWidth = 128;

class Bottleneck : public Module {
 public:
  Bottleneck(int64_t in, int64_t out, int64_t stride)
      : adds_input_(stride == 1 && in == out),
        widen_(add<ConvBn>("block.0", in, 6 * in, Conv2dOptions{.bias = false})),
        filter_(add<ConvBn>("block.1", 6 * in, 6 * in,
                            Conv2dOptions{.kernel = 3, .stride = stride, .groups = 6 * in, .bias = false})),
        narrow_(add<ConvBn>("block.2", 6 * in, out, Conv2dOptions{.bias = false}, Activation::None)) {}

  Tensor operator()(const Tensor& x) const { return narrow_(filter_(widen_(x)), adds_input_ ? x : Tensor()); }

 private:
  bool adds_input_;
  const ConvBn &widen_, &filter_, &narrow_;
};

class FastScnn : public ModelWithoutBackbone {
 public:
  static constexpr bool kRunsTuned = true;

  explicit FastScnn(const Options& options)
      : ModelWithoutBackbone(options),
        align_corners_(options.boolean("align_corners")),
        stem_(add<ConvBn>("learning_to_downsample.conv_bn_relu", in_channels(), 32,
                          Conv2dOptions{.kernel = 3, .stride = 2, .same_padding = true})),
        smooth_(add<ConvBn>("feature_fusion.dwconv", kWidth, kWidth,
                            Conv2dOptions{.kernel = 3, .groups = kWidth, .bias = false})),
        from_context_(add<ConvBn>("feature_fusion.conv_low_res", kWidth, kWidth, Conv2dOptions{})),
        from_detail_(add<ConvBn>("feature_fusion.conv_high_res", kDetail, kWidth, Conv2dOptions{}, Activation::None)),
        shrink_{separable("learning_to_downsample.dsconv_bn_relu1", 32, 48, 2),
                separable("learning_to_downsample.dsconv_bn_relu2", 48, kDetail, 2)},
        head_{separable("classifier.dsconv1", kWidth, kWidth, 1), separable("classifier.dsconv2", kWidth, kWidth, 1)},
        pyramid_(add<PyramidPooling>("global_feature_extractor.ppm", kWidth, kWidth)),
        dropout_(add<Dropout>("classifier.dropout", options.real("dropout_prob"))),
        classifier_(noted(add<Conv2d>("classifier.conv", kWidth, num_classes(), Conv2dOptions{}))) {
    constexpr int64_t kWidths[] = {64, 96, kWidth};
    int64_t in = kDetail;
    for (int group = 0; group < 3; ++group) {
      for (int j = 0; j < 3; ++j) {
        const std::string name = fmt::format("global_feature_extractor.bottleneck{}.{}", group + 1, j);
        context_.push_back(
            &add<Bottleneck>(name, std::exchange(in, kWidths[group]), kWidths[group], j == 0 && group < 2 ? 2 : 1));
      }
    }
    if (options.boolean("enable_auxiliary_loss"))
      auxiliary_ = &noted(add<ClassifierHead>("auxlayer", kDetail, num_classes(),
                                              ClassifierHead::Form{32, options.real("dropout_prob")}));
  }

  std::vector<Logits> operator()(const Tensor& image) const override {
    const Tensor detail = through(shrink_, stem_(image));
    const Tensor context = smooth_(resize_like(pyramid_(through(context_, detail)), detail, align_corners_));
    const Tensor fused = from_context_(context, from_detail_(detail));
    std::vector<Logits> outputs{{classifier_(dropout_(through(head_, fused))), image, align_corners_}};
    if (auxiliary_ != nullptr && training()) outputs.push_back({(*auxiliary_)(detail), image, align_corners_});
    return outputs;
  }

 private:
  const Conv3x3* separable(const std::string& name, int64_t in, int64_t out, int64_t stride) {
    return &add<Conv3x3>(name, in, out, Conv3x3::Form{.separable = true, .stride = stride});
  }

  bool align_corners_;
  const ConvBn &stem_, &smooth_, &from_context_, &from_detail_;
  std::vector<const Conv3x3*> shrink_, head_;
  std::vector<const Bottleneck*> context_;
  const PyramidPooling& pyramid_;
  const Dropout& dropout_;
  const Conv2d& classifier_;
  const ClassifierHead* auxiliary_ = nullptr;
};

const Register<SegmentationModel, FastScnn> kFastScnn(
    "FastSCNN", "A very small network that trains well from scratch.",
    ModelWithoutBackbone::with_common_options({Option("enable_auxiliary_loss", Option::Type::Boolean,
                                                      "add the auxiliary head, a second output")
                                                   .by_default(true),
                                               align_corners_option(), dropout_option()}));

}  // namespace
}  // namespace dyseg

// Cao et al., "GCNet" (2019): every pixel gets one vector, which is a weighted mean of the whole map.
#include <dyseg/framework/registry.h>
#include <dyseg/models/heads.h>
#include <dyseg/models/model.h>
#include <dyseg/models/transformer.h>

namespace dyseg {
namespace {

class GlobalContext : public Module {
 public:
  GlobalContext(int64_t width, int64_t hidden)
      : scores_(add<Conv2d>("conv_mask", width, 1, Conv2dOptions{})),
        narrow_(add<Conv2d>("channel_add_conv.0", width, hidden, Conv2dOptions{})),
        widen_(add<Conv2d>("channel_add_conv.3", hidden, width, Conv2dOptions{})),
        norm_(add<LayerNorm>("channel_add_conv.1", hidden)) {}

  Tensor operator()(const Tensor& x) const {
    const auto scope = enter();
    const Tensor context = widen_(relu(norm_(narrow_(pool_regions(scores_(x), x)))));
    return x + resize_like(context, x);  // OpenCV cannot broadcast a convolution's result.
  }

 private:
  const Conv2d &scores_, &narrow_, &widen_;
  const LayerNorm& norm_;
};

class GcNet : public ModelOnBackbone {
 public:
  explicit GcNet(const Options& options)
      : ModelOnBackbone(options, {2, 2, "[auxiliary stage, main stage]"}),
        width_(options.integer("gc_channels")),
        align_corners_(options.boolean("align_corners")),
        before_(add<ConvBn>("head.conv_bn_relu1", feature_channels()[1], width_, Conv2dOptions{.kernel = 3})),
        after_(add<ConvBn>("head.conv_bn_relu2", width_, width_, Conv2dOptions{.kernel = 3})),
        context_(add<GlobalContext>(
            "head.gc_block", width_,
            std::max<int64_t>(static_cast<int64_t>(options.number("ratio") * static_cast<double>(width_)), 1))),
        head_(noted(add<ClassifierHead>("head", feature_channels()[1] + width_, num_classes(),
                                        ClassifierHead::Form{width_, options.real("dropout_prob"), "conv_bn_relu3"}))) {
    if (!options.boolean("enable_auxiliary_loss")) return;
    const int64_t in = feature_channels()[0];
    auxiliary_ = &noted(add<ClassifierHead>("head.auxlayer", in, num_classes(),
                                            ClassifierHead::Form{in / 4, options.real("dropout_prob")}));
  }

  std::vector<Logits> operator()(const Tensor& image) const override {
    const std::vector<Tensor> taps = features(image);
    std::vector<Logits> outputs{{head_(concat({taps[1], after_(context_(before_(taps[1])))})), image, align_corners_}};
    if (auxiliary_ != nullptr && training()) outputs.push_back({(*auxiliary_)(taps[0]), image, align_corners_});
    return outputs;
  }

 private:
  int64_t width_;
  bool align_corners_;
  const ConvBn &before_, &after_;
  const GlobalContext& context_;
  const ClassifierHead& head_;
  const ClassifierHead* auxiliary_ = nullptr;
};

using enum Option::Type;

const Register<SegmentationModel, GcNet> kGcNet(
    "GCNet", "One vector of context on a backbone's last stage, and an auxiliary head on the one before.",
    ModelOnBackbone::with_common_options(
        {Option("backbone_indices", Integers, "the stages for the auxiliary and the main head")
             .by_default(Value::numbers({2, 3})),
         Option("gc_channels", Integer, "the head's width").by_default(512).within(1, 65536),
         Option("ratio", Number, "the context's hidden width, over that").by_default(0.25).within(0, 16),
         Option("enable_auxiliary_loss", Boolean, "add the auxiliary head, a second output").by_default(true),
         align_corners_option(), dropout_option()}));

}  // namespace
}  // namespace dyseg

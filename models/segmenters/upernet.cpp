// Xiao et al., "Unified Perceptual Parsing" (2018), as PaddleSeg builds it: pyramid pooling on top of a feature
// pyramid.
#include <dyseg/framework/registry.h>
#include <dyseg/models/heads.h>
#include <dyseg/models/model.h>

namespace dyseg {
namespace {

class UperNet : public ModelOnBackbone {
 public:
  explicit UperNet(const Options& options)
      : ModelOnBackbone(options, {2, SIZE_MAX, "at least two stages, the finest first"}),
        align_corners_(options.boolean("align_corners")) {
    const std::vector<int64_t>& in = feature_channels();
    const int64_t width = options.integer("channels");
    pyramid_ = &add<PyramidPooling>("head.ppm", in.back(), width);
    for (size_t i = 0; i + 1 < in.size(); ++i) {
      laterals_.push_back(&add<ConvBn>(fmt::format("head.lateral_convs.{}", i), in[i], width, Conv2dOptions{}));
      smoothers_.push_back(
          &add<ConvBn>(fmt::format("head.fpn_convs.{}", i), width, width, Conv2dOptions{.kernel = 3, .bias = false}));
    }
    fuse_ = &add<ConvBn>("head.fpn_bottleneck", std::ssize(in) * width, width, Conv2dOptions{.kernel = 3});
    classifier_ = &noted(add<Conv2d>("head.conv_seg", width, num_classes(), Conv2dOptions{}));
    if (!options.boolean("enable_auxiliary_loss")) return;
    const int64_t second_last = in[in.size() - 2];
    auxiliary_ = &noted(add<ClassifierHead>("head.aux_head", second_last, num_classes(),
                                            ClassifierHead::Form{second_last, options.real("dropout_prob")}));
  }

  std::vector<Logits> operator()(const Tensor& image) const override {
    std::vector<Tensor> maps = features(image);
    const Tensor auxiliary = auxiliary_ != nullptr && training() ? (*auxiliary_)(maps[maps.size() - 2]) : Tensor();
    Tensor above = maps.back() = (*pyramid_)(maps.back());
    for (size_t i = laterals_.size(); i-- > 0;) {
      const Tensor lateral = (*laterals_[i])(maps[i]);
      above = lateral + resize_like(above, lateral, true);
      maps[i] = (*smoothers_[i])(above);
    }
    std::vector<Logits> outputs{
        {(*classifier_)((*fuse_)(concat_resized(std::move(maps), true))), image, align_corners_}};
    if (auxiliary.defined()) outputs.push_back({auxiliary, image, align_corners_});
    return outputs;
  }

  /// PaddleSeg stores two layers that it never runs.
  void adapt_stored(NamedTensors& stored) const override {
    std::erase_if(stored, [](const auto& entry) { return entry.first.starts_with("head.conv_last."); });
  }

 private:
  bool align_corners_;
  const PyramidPooling* pyramid_;
  std::vector<const ConvBn*> laterals_, smoothers_;
  const ConvBn* fuse_;
  const Conv2d* classifier_;
  const ClassifierHead* auxiliary_ = nullptr;
};

using enum Option::Type;

const Register<SegmentationModel, UperNet> kUperNet(
    "UPerNet", "PaddleSeg's pyramid pooling and feature pyramid. SmpUPerNet is a lighter one.",
    ModelOnBackbone::with_common_options(
        {Option("backbone_indices", Integers, "the stages, the finest first").by_default(Value::numbers({0, 1, 2, 3})),
         Option("channels", Integer, "the head's width").by_default(512).within(1, 65536),
         Option("enable_auxiliary_loss", Boolean, "add the auxiliary head, a second output").by_default(false),
         align_corners_option(), dropout_option()}));

}  // namespace
}  // namespace dyseg

// Tang et al., "PP-MobileSeg" (2023). Nearly all of it is in its backbone, MobileSeg.
#include <dyseg/framework/registry.h>
#include <dyseg/models/layers.h>
#include <dyseg/models/model.h>

namespace dyseg {
namespace {

class PpMobileSeg : public ModelOnBackbone {
 public:
  explicit PpMobileSeg(const Options& options)
      : ModelOnBackbone(options, {1, 1, "a backbone of one stage, such as MobileSeg_Tiny"}),
        width_(feature_channels()[0]),
        align_corners_(options.boolean("align_corners")),
        fuse_(add<ConvBn>("decode_head.linear_fuse", width_, width_,
                          Conv2dOptions{.groups = options.boolean("head_use_dw") ? width_ : 1, .bias = false},
                          Activation::Relu, ConvBnNames{"conv", "bn"})),
        dropout_(add<Dropout>("decode_head.dropout", options.real("dropout_prob"), Dropout::Unit::Channel)),
        classifier_(noted(add<Conv2d>("decode_head.conv_seg", width_, num_classes(), Conv2dOptions{}))) {}

  std::vector<Logits> operator()(const Tensor& image) const override {
    return {{classifier_(dropout_(fuse_(features(image)[0]))), image, align_corners_}};
  }

 private:
  int64_t width_;
  bool align_corners_;
  const ConvBn& fuse_;
  const Dropout& dropout_;
  const Conv2d& classifier_;
};

using enum Option::Type;

const Register<SegmentationModel, PpMobileSeg> kPpMobileSeg(
    "PPMobileSeg", "A classifier on a MobileSeg backbone, for phones.",
    ModelOnBackbone::with_common_options(
        {Option("head_use_dw", Boolean, "the head's one layer keeps the channels apart").by_default(true),
         Option("upsample", Text, "only as PaddleSeg spells it").optional().one_of({"intepolate"}),
         align_corners_option(), dropout_option()}));

}  // namespace
}  // namespace dyseg

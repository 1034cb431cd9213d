// After Xie et al., "SegFormer" (2021): each stage is projected, and all are fused at the finest one's size.
#include <cmath>

#include <dyseg/framework/registry.h>
#include <dyseg/models/layers.h>
#include <dyseg/models/model.h>

namespace dyseg {
namespace {

constexpr int kStages = 4;

class SegFormer : public ModelOnBackbone {
 public:
  explicit SegFormer(const Options& options)
      : ModelOnBackbone(options, {kStages, kStages, "a backbone of four stages"}),
        align_corners_(options.boolean("align_corners")),
        width_(options.integer("embedding_dim")),
        fuse_(add<ConvBn>("linear_fuse", kStages * width_, width_, Conv2dOptions{.bias = false})),
        dropout_(add<Dropout>("dropout", options.real("dropout_prob"), Dropout::Unit::Channel)),
        classifier_(add<Conv2d>("linear_pred", width_, num_classes(), Conv2dOptions{})) {
    for (int s = 0; s < kStages; ++s) {
      const int64_t in = feature_channels()[s];
      const float xavier = std::sqrt(2 / static_cast<float>(in + width_));
      projections_[s] =
          &add<Conv2d>(fmt::format("linear_c{}.proj", s + 1), in, width_, Conv2dOptions{.deviation = xavier});
    }
  }

  std::vector<Logits> operator()(const Tensor& image) const override {
    const std::vector<Tensor> stages = features(image);
    std::vector<Tensor> parts(kStages);  // The coarsest first.
    for (int s = 0; s < kStages; ++s) {
      const Tensor projected = (*projections_[s])(stages[s]);
      parts[kStages - 1 - s] = s == 0 ? projected : resize_like(projected, stages[0], align_corners_);
    }
    return {{classifier_(dropout_(fuse_(concat(std::exchange(parts, {}))))), image, align_corners_}};
  }

  int64_t output_count() const override { return 1; }
  std::vector<std::string> classifiers() const override { return {classifier_.path()}; }

 private:
  bool align_corners_;
  int64_t width_;
  const ConvBn& fuse_;
  const Dropout& dropout_;
  const Conv2d& classifier_;
  std::array<const Conv2d*, kStages> projections_{};
};

const Register<SegmentationModel, SegFormer> kSegFormer(
    "SegFormer", "Linear layers on the four stages of a MixVisionTransformer.",
    ModelOnBackbone::with_common_options({Option("embedding_dim", Option::Type::Integer,
                                                 "the head's width: 256 for B0 and B1, and 768 for the others")
                                              .within(1, 65536),
                                          align_corners_option(), dropout_option()}));

}  // namespace
}  // namespace dyseg

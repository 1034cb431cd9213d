// Li et al., "Semantic Flow for Fast and Accurate Scene Parsing" (2020): a feature pyramid that learns where each
// pixel reads the coarser level.
#include <dyseg/framework/registry.h>
#include <dyseg/models/heads.h>
#include <dyseg/models/model.h>
#include <dyseg/ops/shapes.h>

namespace dyseg {
namespace {

constexpr Conv2dOptions kPlain3x3{.kernel = 3, .bias = false};

class FlowAlignment : public Module {
 public:
  explicit FlowAlignment(int64_t width)
      : from_coarse_(add<Conv2d>("down_h", width, width / 2, Conv2dOptions{.bias = false})),
        from_fine_(add<Conv2d>("down_l", width, width / 2, Conv2dOptions{.bias = false})),
        flow_(add<Conv2d>("flow_make", width / 2 * 2, 2, kPlain3x3)) {}

  Tensor operator()(const Tensor& coarse, const Tensor& fine) const {
    const auto scope = enter();
    return warp(coarse, flow_(concat({resize_like(from_coarse_(coarse), fine, true), from_fine_(fine)})));
  }

 private:
  const Conv2d &from_coarse_, &from_fine_, &flow_;
};

class SfNet : public ModelOnBackbone {
 public:
  explicit SfNet(const Options& options)
      : ModelOnBackbone(options, {2, SIZE_MAX, "at least two stages, the finest first"}),
        align_corners_(options.boolean("align_corners")) {
    const std::vector<int64_t>& in = feature_channels();
    const int64_t width = options.has("channels") ? options.integer("channels") : in.back() > 512 ? 256 : 128;
    pyramid_ = &add<PyramidPooling>("head.ppm", in.back(), width);
    for (size_t i = 0; i + 1 < in.size(); ++i) {
      levels_.push_back({&add<ConvBn>(fmt::format("head.fpn_in.{}", i), in[i], width, Conv2dOptions{}, Activation::Relu,
                                      kNumberedNames),
                         &add<FlowAlignment>(fmt::format("head.fpn_out_align.{}", i), width),
                         &add<ConvBn>(fmt::format("head.fpn_out.{}.0", i), width, width, kPlain3x3)});
    }
    fuse_ = &add<ConvBn>("head.conv_last.0", std::ssize(in) * width, width, kPlain3x3);
    classifier_ = &noted(add<Conv2d>("head.conv_last.1", width, num_classes(), Conv2dOptions{}));
  }

  std::vector<Logits> operator()(const Tensor& image) const override {
    std::vector<Tensor> maps = features(image);
    Tensor above = maps.back() = (*pyramid_)(maps.back());
    for (size_t i = levels_.size(); i-- > 0;) {
      const Tensor lateral = (*levels_[i].lateral)(maps[i]);
      above = lateral + (*levels_[i].align)(above, lateral);
      maps[i] = (*levels_[i].smooth)(above);
    }
    return {{(*classifier_)((*fuse_)(concat_resized(std::move(maps), true))), image, align_corners_}};
  }

 private:
  struct Level {
    const ConvBn* lateral;
    const FlowAlignment* align;
    const ConvBn* smooth;
  };

  bool align_corners_;
  const PyramidPooling* pyramid_;
  std::vector<Level> levels_;
  const ConvBn* fuse_;
  const Conv2d* classifier_;
};

using enum Option::Type;

const Register<SegmentationModel, SfNet> kSfNet(
    "SFNet", "A feature pyramid that learns how to align its levels.",
    ModelOnBackbone::with_common_options(
        {Option("backbone_indices", Integers, "the stages, the finest first").by_default(Value::numbers({0, 1, 2, 3})),
         Option("channels", Integer, "the head's width; by default 128, or 256 on a last stage of more than 512")
             .optional()
             .within(2, 65536),
         Option("enable_auxiliary_loss", Boolean, "only false: with it, PaddleSeg would score an auxiliary output")
             .optional()
             .one_of({"false"}),
         align_corners_option()}));

}  // namespace
}  // namespace dyseg

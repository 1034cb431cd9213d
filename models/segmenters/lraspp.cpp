// The head of Howard et al., "Searching for MobileNetV3" (2019), as PaddleSeg builds it.
#include <dyseg/framework/registry.h>
#include <dyseg/models/layers.h>
#include <dyseg/models/model.h>
#include <dyseg/ops/shapes.h>

namespace dyseg {
namespace {

constexpr Conv2dOptions kBare{.bias = false};

class LrAspp : public ModelOnBackbone {
 public:
  explicit LrAspp(const Options& options)
      : ModelOnBackbone(options, {1, SIZE_MAX, "at least one stage, the finest first"}),
        width_(options.integer("lraspp_head_out_ch")),
        is_global_(options.boolean("use_gap")),
        nearest_(options.text("resize_mode") == "nearest"),
        value_(add<ConvBn>("lraspp_head.conv_v", feature_channels().back(), width_, Conv2dOptions{})),
        gate_(add<Conv2d>("lraspp_head.conv_w.1", feature_channels().back(), width_, kBare)),
        mix_(add<Conv2d>("lraspp_head.conv_t", width_, width_, kBare)),
        classifier_(noted(add<Conv2d>("lraspp_head.conv_out", width_, num_classes(), kBare))) {
    const std::vector<int64_t> widths = options.integers("lraspp_head_inter_chs");
    if (widths.size() + 1 != feature_channels().size()) {
      options["lraspp_head_inter_chs"].fail("{} numbers for {} backbone_indices. Give one for each but the last.",
                                            widths.size(), feature_channels().size());
    }
    for (size_t stage = widths.size(); stage-- > 0;) {
      const size_t i = joins_.size();
      joins_.push_back(
          {stage, &add<Conv2d>(fmt::format("lraspp_head.convs.{}", i), feature_channels()[stage], widths[stage], kBare),
           &add<ConvBn>(fmt::format("lraspp_head.conv_ups.{}", i), width_ + widths[stage], width_, Conv2dOptions{})});
    }
  }

  std::vector<Logits> operator()(const Tensor& image) const override {
    const std::vector<Tensor> stages = features(image);
    const Tensor& x = stages.back();
    const Tensor gate = is_global_ ? sigmoid(gate_(mean(x, {2, 3}))) : enlarged(sigmoid(gate_(window_means(x))), x);
    Tensor y = mix_(value_(x) * gate);
    for (const auto& [stage, reduce, fuse] : joins_)
      y = (*fuse)(concat({enlarged(y, stages[stage]), (*reduce)(stages[stage])}));
    return {{classifier_(y), image}};
  }

 private:
  struct Join {
    size_t stage;
    const Conv2d* reduce;
    const ConvBn* fuse;
  };

  /// PaddleSeg's windows, cut down to a map that is smaller than they are.
  static Tensor window_means(const Tensor& x) {
    constexpr int64_t kSide = 49;
    return avg_pool2d(x, {.kernel = {std::min(kSide, x.size(2)), std::min(kSide, x.size(3))}, .stride = {16, 20}});
  }

  Tensor enlarged(const Tensor& x, const Tensor& like) const {
    return nearest_ ? resize_nearest(x, like.plane()) : resize_like(x, like);
  }

  int64_t width_;
  bool is_global_, nearest_;
  const ConvBn& value_;
  const Conv2d &gate_, &mix_, &classifier_;
  std::vector<Join> joins_;
};

using enum Option::Type;

const Register<SegmentationModel, LrAspp> kLrAspp(
    "LRASPP", "A gate from the whole image and two light joins, meant for MobileNetV3.",
    ModelOnBackbone::with_common_options(
        {Option("backbone_indices", Integers, "the stages, the finest first").by_default(Value::numbers({0, 1, 3})),
         Option("lraspp_head_inter_chs", Integers, "channels taken from each stage but the last")
             .by_default(Value::numbers({32, 64}))
             .within(1, 65536),
         Option("lraspp_head_out_ch", Integer, "the head's width").by_default(128).within(1, 65536),
         Option("resize_mode", Text, "between stages").by_default("bilinear").one_of({"bilinear", "nearest"}),
         Option("use_gap", Boolean, "the gate sees the whole map's mean, and not windows of 49 cells")
             .by_default(true)}));

}  // namespace
}  // namespace dyseg

// Fan et al., "Rethinking BiSeNet for Real-time Semantic Segmentation" (2021). Further outputs learn the boundaries.
#include <dyseg/framework/registry.h>
#include <dyseg/models/heads.h>
#include <dyseg/models/model.h>
#include <dyseg/ops/shapes.h>

namespace dyseg {
namespace {

constexpr int64_t kContext = 128, kFused = 256, kAuxiliary = 64;

/// Weighs each channel by what the whole map's means say.
class Refinement : public Module {
 public:
  explicit Refinement(int64_t in)
      : unit_(add<ConvBn>("conv", in, kContext, Conv2dOptions{.kernel = 3})),
        weigh_(add<ConvBn>("", kContext, kContext, Conv2dOptions{}, Activation::None,
                           ConvBnNames{"conv_atten", "bn_atten"})) {}

  Tensor operator()(const Tensor& x) const {
    const auto scope = enter();
    const Tensor y = unit_(x);
    return y * sigmoid(weigh_(mean(y, {2, 3})));
  }

 private:
  const ConvBn &unit_, &weigh_;
};

class StdcSeg : public ModelOnBackbone {
 public:
  explicit StdcSeg(const Options& options)
      : ModelOnBackbone(options, {5, 5, "a backbone of five stages, such as STDC1"}),
        refine32_(add<Refinement>("cp.arm32", feature_channels()[4])),
        refine16_(add<Refinement>("cp.arm16", feature_channels()[3])),
        from_mean_(add<ConvBn>("cp.conv_avg", feature_channels()[4], kContext, Conv2dOptions{})),
        smooth32_(add<ConvBn>("cp.conv_head32", kContext, kContext, Conv2dOptions{.kernel = 3})),
        smooth16_(add<ConvBn>("cp.conv_head16", kContext, kContext, Conv2dOptions{.kernel = 3})),
        fuse_(add<ConvBn>("ffm.convblk", feature_channels()[2] + kContext, kFused, Conv2dOptions{})),
        squeeze_(add<Conv2d>("ffm.conv1", kFused, kFused / 4, Conv2dOptions{})),
        excite_(add<Conv2d>("ffm.conv2", kFused / 4, kFused, Conv2dOptions{})),
        head_(add_head("conv_out", kFused, kFused, num_classes())),
        head8_(add_head("conv_out8", kContext, kAuxiliary, num_classes())),
        head16_(add_head("conv_out16", kContext, kAuxiliary, num_classes())) {
    for (int stage = 0; stage < 4; ++stage) {
      if (options.boolean(fmt::format("use_boundary_{}", 2 << stage)))
        boundaries_[stage] =
            &add_head(fmt::format("conv_out_sp{}", 2 << stage), feature_channels()[stage], kAuxiliary, 1);
    }
  }

  std::vector<Logits> operator()(const Tensor& image) const override {
    const std::vector<Tensor> stages = features(image);
    const Tensor global = from_mean_(mean(stages[4], {2, 3}));
    const Tensor at16 = smooth32_(resize_nearest(refine32_(stages[4]) + global, stages[3].plane()));
    const Tensor at8 = smooth16_(resize_nearest(refine16_(stages[3]) + at16, stages[2].plane()));
    const Tensor fused = fuse_(concat({stages[2], at8}));
    const Tensor weighed = fused * (1 + sigmoid(excite_(relu(squeeze_(mean(fused, {2, 3}))))));
    std::vector<Logits> outputs{{head_(weighed), image, true}};
    if (!training()) return outputs;
    outputs.push_back({head8_(at8), image, true});
    outputs.push_back({head16_(at16), image, true});
    for (const auto& [stage, head] : boundaries_) outputs.push_back({(*head)(stages[stage]), image, true});
    return outputs;
  }

  /// PaddleSeg keeps the backbone elsewhere, and stores the boundary heads that it does not use too.
  void adapt_stored(NamedTensors& stored) const override {
    const NamedTensors own = state();
    for (auto& [name, tensor] : std::exchange(stored, {})) {
      if (name.starts_with("conv_out_sp") && !own.contains(name)) continue;
      stored.emplace(name.starts_with("cp.backbone.") ? name.substr(3) : name, std::move(tensor));
    }
  }

 private:
  const ClassifierHead& add_head(const std::string& name, int64_t in, int64_t width, int64_t out) {
    return noted(add<ClassifierHead>(name, in, out, ClassifierHead::Form{width, 0, "conv", "conv_out"}));
  }

  const Refinement &refine32_, &refine16_;
  const ConvBn &from_mean_, &smooth32_, &smooth16_, &fuse_;
  const Conv2d &squeeze_, &excite_;
  const ClassifierHead &head_, &head8_, &head16_;
  std::map<int, const ClassifierHead*> boundaries_;
};

Option boundary_option(int stride) {
  return Option(fmt::format("use_boundary_{}", stride), Option::Type::Boolean,
                fmt::format("add an output for DetailAggregateLoss, from stride {}", stride))
      .by_default(stride == 8);
}

const Register<SegmentationModel, StdcSeg> kStdcSeg(
    "STDCSeg", "A decoder for real time, meant for STDC. In training it has three outputs, and then the boundaries'.",
    ModelOnBackbone::with_common_options({boundary_option(2), boundary_option(4), boundary_option(8),
                                          boundary_option(16)}));

}  // namespace
}  // namespace dyseg

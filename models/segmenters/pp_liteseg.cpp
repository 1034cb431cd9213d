// Peng et al., "PP-LiteSeg: A Superior Real-Time Semantic Segmentation Model" (2022).
#include <algorithm>

#include <dyseg/framework/registry.h>
#include <dyseg/models/layers.h>
#include <dyseg/models/model.h>
#include <dyseg/ops/math.h>
#include <dyseg/ops/shapes.h>

namespace dyseg {
namespace {

constexpr Conv2dOptions kPlain3x3{.kernel = 3, .bias = false};

/// How a level weighs its own feature against the deeper level's result.
struct FusionKind {
  enum class Attention { None, Spatial, Channel };

  const char* name;
  Attention attention;
  bool sees_maxima, separable;
};

using enum FusionKind::Attention;
constexpr FusionKind kFusionKinds[] = {{"UAFM_SpAtten", Spatial, true, false},
                                       {"UAFM_SpAtten_S", Spatial, false, false},
                                       {"UAFM_ChAtten", Channel, true, false},
                                       {"UAFM_ChAtten_S", Channel, false, false},
                                       {"UAFM", None, false, false},
                                       {"UAFMMobile", None, false, true},
                                       {"UAFMMobile_SpAtten", Spatial, true, true}};

class Fusion : public Module {
 public:
  Fusion(int64_t own, int64_t deeper, int64_t out, const Options& options)
      : kind_(*std::ranges::find(kFusionKinds, options.text("arm_type"), &FusionKind::name)),
        nearest_(options.text("resize_mode") == "nearest"),
        before_(add<Conv3x3>("conv_x", own, deeper, Conv3x3::Form{.separable = kind_.separable, .bias = false})),
        after_(add<Conv3x3>("conv_out", deeper, out, Conv3x3::Form{.separable = kind_.separable, .bias = false})) {
    const int64_t summaries = kind_.sees_maxima ? 4 : 2;
    if (kind_.attention == Spatial) {
      weigh_ = {&add<ConvBn>("conv_xy_atten.0", summaries, 2, kPlain3x3),
                &add<ConvBn>("conv_xy_atten.1", 2, 1, kPlain3x3, Activation::None)};
    } else if (kind_.attention == Channel) {
      const int64_t narrow = std::max<int64_t>(deeper / 2, 1);
      weigh_ = {
          &add<ConvBn>("conv_xy_atten.0", summaries * deeper, narrow, Conv2dOptions{.bias = false}, Activation::None),
          &add<ConvBn>("conv_xy_atten.1", narrow, deeper, Conv2dOptions{.bias = false}, Activation::None)};
    }
    if (&kind_ == &kFusionKinds[0]) total_ = add_buffer("_scale", {1}, {1});
  }

  Tensor operator()(const Tensor& feature, const Tensor& deeper) const {
    const auto scope = enter();
    const Tensor x = before_(feature);
    const Tensor y = nearest_ ? resize_nearest(deeper, x.plane()) : resize_like(deeper, x);
    if (kind_.attention == None) return after_(x + y);
    const Tensor share = sigmoid(kind_.attention == Spatial ? by_pixel(x, y) : by_channel(x, y));
    const Tensor rest = total_.defined() ? cast(total_, share.dtype()) - share : 1 - share;
    return after_(x * share + y * rest);
  }

 private:
  Tensor by_pixel(const Tensor& x, const Tensor& y) const {
    if (!kind_.sees_maxima) return through(weigh_, concat({mean(x, {1}), mean(y, {1})}));
    return through(weigh_, concat({mean(x, {1}), max(x, {1}), mean(y, {1}), max(y, {1})}));
  }

  Tensor by_channel(const Tensor& x, const Tensor& y) const {
    std::vector<Tensor> summaries{mean(x, {2, 3}), mean(y, {2, 3})};
    if (kind_.sees_maxima) summaries.insert(summaries.end(), {max(x, {2, 3}), max(y, {2, 3})});
    return (*weigh_[1])(leaky_relu((*weigh_[0])(concat(summaries)), 0.01F));
  }

  const FusionKind& kind_;
  bool nearest_;
  Conv3x3 &before_, &after_;
  std::vector<const ConvBn*> weigh_;
  Tensor total_;  // Of the two shares. It is never trained.
};

/// The sum of a map's averages over a few coarse grids.
class SimplePyramid : public Module {
 public:
  SimplePyramid(int64_t in, int64_t out, std::vector<int64_t> bins) : bins_(std::move(bins)) {
    for (size_t i = 0; i < bins_.size(); ++i)
      levels_.push_back(&add<ConvBn>(fmt::format("stages.{}.1", i), in, out, Conv2dOptions{}));
    smooth_ = &add<ConvBn>("conv_out", out, out, Conv2dOptions{.kernel = 3});
  }

  Tensor operator()(const Tensor& x) const {
    const auto scope = enter();
    Tensor total;
    for (size_t i = 0; i < bins_.size(); ++i) {
      const Tensor level = resize_like((*levels_[i])(adaptive_avg_pool2d(x, bins_[i])), x);
      total = i == 0 ? level : total + level;
    }
    return (*smooth_)(total);
  }

 private:
  std::vector<int64_t> bins_;
  std::vector<const ConvBn*> levels_;
  const ConvBn* smooth_;
};

class PpLiteSeg : public ModelOnBackbone {
 public:
  explicit PpLiteSeg(const Options& options)
      : ModelOnBackbone(options, {2, SIZE_MAX, "at least two stages, the finest first"}),
        pyramid_(add<SimplePyramid>("ppseg_head.cm", feature_channels().back(), options.integer("cm_out_ch"),
                                    options.integers("cm_bin_sizes"))) {
    std::vector<int64_t> widths = by_level(options, "arm_out_chs");
    widths.push_back(options.integer("cm_out_ch"));
    const std::vector<int64_t> head_widths = by_level(options, "seg_head_inter_chs");
    for (size_t i = 0; i < head_widths.size(); ++i) {
      levels_.push_back({&add<Fusion>(fmt::format("ppseg_head.arm_list.{}", i), feature_channels()[i], widths[i + 1],
                                      widths[i], options),
                         &add<ConvBn>(fmt::format("seg_heads.{}.conv", i), widths[i], head_widths[i], kPlain3x3),
                         &add<Conv2d>(fmt::format("seg_heads.{}.conv_out", i), head_widths[i], num_classes(),
                                      Conv2dOptions{.bias = false})});
    }
  }

  std::vector<Logits> operator()(const Tensor& image) const override {
    const std::vector<Tensor> taps = features(image);
    std::vector<Logits> outputs;
    Tensor y = pyramid_(taps.back());
    for (size_t i = levels_.size(); i-- > 0;) {
      const auto& [fusion, head, classifier] = levels_[i];
      y = (*fusion)(taps[i], y);
      if (i == 0 || training()) outputs.insert(outputs.begin(), {(*classifier)((*head)(y)), image});
    }
    return outputs;
  }

  int64_t output_count() const override { return std::ssize(levels_); }
  std::vector<std::string> classifiers() const override {
    std::vector<std::string> paths(levels_.size());
    std::ranges::transform(levels_, paths.begin(), [](const Level& level) { return level.classifier->path(); });
    return paths;
  }
  /// Files from before PaddleSeg 2.7 lack `_scale`.
  void adapt_stored(NamedTensors& stored) const override {
    for (const auto& [name, tensor] : state()) {
      if (name.ends_with("._scale")) stored.try_emplace(name, full({1}, 1, Device::cpu()));
    }
  }

 private:
  struct Level {
    const Fusion* fusion;
    const ConvBn* head;
    const Conv2d* classifier;
  };

  std::vector<int64_t> by_level(const Options& options, const char* key) const {
    std::vector<int64_t> widths = options.integers(key);
    const size_t levels = feature_channels().size();
    if (widths.size() != 1 && widths.size() != levels)
      options[key].fail("{} numbers for {} backbone_indices. Give one for all, or one for each.", widths.size(),
                        levels);
    widths.resize(levels, widths[0]);
    return widths;
  }

  SimplePyramid& pyramid_;
  std::vector<Level> levels_;
};

std::vector<std::string> fusion_names() {
  std::vector<std::string> names;
  std::ranges::transform(kFusionKinds, std::back_inserter(names), &FusionKind::name);
  return names;
}

using enum Option::Type;

const Register<SegmentationModel, PpLiteSeg> kPpLiteSeg(
    "PPLiteSeg", "A light decoder for real time, meant for STDC. In training it has an output for each level.",
    ModelOnBackbone::with_common_options(
        {Option("backbone_indices", Integers, "the stage of each level, the finest first")
             .by_default(Value::numbers({2, 3, 4})),
         Option("arm_type", Text, "how levels are fused").by_default("UAFM_SpAtten").one_of(fusion_names()),
         Option("cm_bin_sizes", Integers, "cells along a side of each pyramid level")
             .by_default(Value::numbers({1, 2, 4}))
             .within(1, 256),
         Option("cm_out_ch", Integer, "channels of the pyramid").by_default(128).within(1, 65536),
         Option("arm_out_chs", Integers, "channels of each level")
             .by_default(Value::numbers({64, 96, 128}))
             .within(1, 65536),
         Option("seg_head_inter_chs", Integers, "channels of each level's head")
             .by_default(Value::numbers({64, 64, 64}))
             .within(1, 65536),
         Option("resize_mode", Text, "between levels").by_default("bilinear").one_of({"bilinear", "nearest"})}));

}  // namespace
}  // namespace dyseg

// Liu et al., "A ConvNet for the 2020s" (2022), with timm's tensor names.
#include <numeric>

#include <dyseg/framework/registry.h>
#include <dyseg/models/model.h>
#include <dyseg/models/transformer.h>

namespace dyseg {
namespace {

constexpr float kEpsilon = 1e-6F;

struct Size {
  int64_t width;  ///< Of the first stage. Each later one doubles it.
  std::array<int64_t, 4> depths;
};

class Block : public Module {
 public:
  Block(int64_t width, float drop_rate)
      : filter_(add<Conv2d>("conv_dw", width, width, Conv2dOptions{.kernel = 7, .groups = width, .deviation = 0.02F})),
        widen_(add<Conv2d>("mlp.fc1", width, 4 * width, kLinearLayer)),
        narrow_(add<Conv2d>("mlp.fc2", 4 * width, width, kLinearLayer)),
        norm_(add<LayerNorm>("norm", width, kEpsilon)),
        drop_(add<Dropout>("drop_path", drop_rate, Dropout::Unit::Sample)),
        gain_(add_parameter("gamma", {width}, {1e-6F})) {}

  Tensor operator()(const Tensor& x) const {
    const auto scope = enter();
    const Tensor values = narrow_(through_gelu(widen_, norm_(filter_(x))));
    return add_branch(x, {values, gain_, drop_.factors(values, DType::Float32)});
  }

 private:
  const Conv2d &filter_, &widen_, &narrow_;
  const LayerNorm& norm_;
  const Dropout& drop_;
  Tensor gain_;
};

class ConvNext : public Backbone {
 public:
  static constexpr bool kRunsTuned = true;

  ConvNext(const Options& options, const Size& size) : in_channels_(options.integer("in_channels")) {
    const float rate_step =
        options.real("drop_path_rate") / static_cast<float>(std::reduce(size.depths.begin(), size.depths.end()) - 1);
    float blocks_before = 0;
    for (int s = 0; s < 4; ++s) {
      const int64_t width = size.width << s;
      const int64_t factor = s == 0 ? 4 : 2;
      const Conv2dOptions shrinking{.kernel = factor, .stride = factor, .padding = 0, .deviation = 0.02F};
      const std::string name = fmt::format("stages.{}.", s);
      if (s == 0) {
        stages_[s] = {&add<Conv2d>("stem.0", in_channels_, width, shrinking),
                      &add<LayerNorm>("stem.1", width, kEpsilon)};
      } else {
        stages_[s] = {&add<Conv2d>(name + "downsample.1", width / 2, width, shrinking),
                      &add<LayerNorm>(name + "downsample.0", width / 2, kEpsilon)};
      }
      for (int64_t j = 0; j < size.depths[s]; ++j)
        stages_[s].blocks.push_back(
            &add<Block>(fmt::format("{}blocks.{}", name, j), width, rate_step * blocks_before++));
      widths_.push_back(width);
    }
  }

  std::vector<Tensor> operator()(const Tensor& image) const override {
    std::vector<Tensor> outputs;
    outputs.reserve(stages_.size());
    for (const auto& [shrink, norm, blocks] : stages_)
      outputs.push_back(
          through(blocks, outputs.empty() ? (*norm)((*shrink)(image)) : (*shrink)((*norm)(outputs.back()))));
    return outputs;
  }

  std::vector<int64_t> stage_channels() const override { return widths_; }
  int64_t in_channels() const override { return in_channels_; }

 private:
  struct Stage {
    const Conv2d* shrink = nullptr;
    const LayerNorm* norm = nullptr;
    std::vector<const Block*> blocks = {};
  };

  int64_t in_channels_;
  std::array<Stage, 4> stages_;
  std::vector<int64_t> widths_;
};

Register<Backbone, ConvNext> registered(const char* name, const Size& size) {
  return {name, "timm's model of that name. Images need sides of at least 32.",
          with_backbone_options({Option("drop_path_rate", Option::Type::Number, "how often the last block is skipped")
                                     .by_default(0.0)
                                     .within(0, 0.99)}),
          size};
}

[[maybe_unused]] const std::array kSizes{
    registered("ConvNeXt_atto", {40, {2, 2, 6, 2}}), registered("ConvNeXt_nano", {80, {2, 2, 8, 2}}),
    registered("ConvNeXt_tiny", {96, {3, 3, 9, 3}}), registered("ConvNeXt_small", {96, {3, 3, 27, 3}}),
    registered("ConvNeXt_base", {128, {3, 3, 27, 3}})};

}  // namespace
}  // namespace dyseg

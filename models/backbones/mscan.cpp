// The encoder of Guo et al., "SegNeXt" (2022). In the place of attention, long strips of filters gate each pixel.
#include <cmath>
#include <numeric>

#include <dyseg/framework/registry.h>
#include <dyseg/models/model.h>
#include <dyseg/models/transformer.h>
#include <dyseg/ops/math.h>

namespace dyseg {
namespace {

using Four = std::array<int64_t, 4>;

constexpr Four kMlpRatios{8, 8, 4, 4};

/// With He's rule by the outputs.
Conv2dOptions layer(int64_t out, Size2 kernel, int64_t groups = 1, int64_t stride = 1) {
  const float deviation = std::sqrt(2 * static_cast<float>(groups) / static_cast<float>(kernel.area() * out));
  return {.kernel = kernel, .stride = stride, .groups = groups, .deviation = deviation};
}

class Gate : public Module {
 public:
  explicit Gate(int64_t width)
      : local_(add<Conv2d>("conv0", width, width, layer(width, 5, width))),
        mix_(add<Conv2d>("conv_out", width, width, layer(width, 1))) {
    for (const int64_t length : {7, 11, 21}) {
      const std::string name = fmt::format("dwconvs.{}.conv{}_", strips_.size(), strips_.size() + 1);
      strips_.push_back({&add<Conv2d>(name + "1", width, width, layer(width, {1, length}, width)),
                         &add<Conv2d>(name + "2", width, width, layer(width, {length, 1}, width))});
    }
  }

  Tensor operator()(const Tensor& x) const {
    const Tensor local = local_(x);
    Tensor total = local;
    for (const auto& strip : strips_) total = through(strip, local) + total;
    return mix_(total) * x;
  }

 private:
  const Conv2d &local_, &mix_;
  std::vector<std::vector<const Conv2d*>> strips_;
};

class Block : public Module {
 public:
  Block(int64_t width, int64_t hidden, float drop_rate)
      : norm1_(add<BatchNorm2d>("norm1", width)),
        norm2_(add<BatchNorm2d>("norm2", width)),
        before_(add<Conv2d>("attn.proj_1", width, width, layer(width, 1))),
        after_(add<Conv2d>("attn.proj_2", width, width, layer(width, 1))),
        widen_(add<Conv2d>("mlp.fc1", width, hidden, layer(hidden, 1))),
        filter_(add<Conv2d>("mlp.dwconv", hidden, hidden, layer(hidden, 3, hidden))),
        narrow_(add<Conv2d>("mlp.fc2", hidden, width, layer(width, 1))),
        gate_(add<Gate>("attn.spatial_gating_unit", width)),
        drop_(add<Dropout>("drop_path", drop_rate, Dropout::Unit::Sample)),
        gain1_(add_parameter("layer_scale_1", {width, 1, 1}, {0.01F})),
        gain2_(add_parameter("layer_scale_2", {width, 1, 1}, {0.01F})) {}

  Tensor operator()(const Tensor& input) const {
    const auto scope = enter();
    const Tensor normed = norm1_(input);
    const Tensor x = plus(input, after_(gate_(through_gelu(before_, normed))) + normed, gain1_);
    return plus(x, narrow_(through_gelu(filter_, widen_(norm2_(x)))), gain2_);
  }

 private:
  Tensor plus(const Tensor& x, const Tensor& values, const Tensor& gain) const {
    return add_branch(x, {values, gain.view({x.size(1)}), drop_.factors(values, DType::Float32)});
  }

  const BatchNorm2d &norm1_, &norm2_;
  const Conv2d &before_, &after_, &widen_, &filter_, &narrow_;
  const Gate& gate_;
  const Dropout& drop_;
  Tensor gain1_, gain2_;
};

class Mscan : public Backbone {
 public:
  static constexpr bool kRunsTuned = true;

  Mscan(const Options& options, Four widths, Four depths)
      : in_channels_(options.integer("in_channels")), widths_(widths) {
    const float rate_step =
        options.real("drop_path_rate") / static_cast<float>(std::reduce(depths.begin(), depths.end()) - 1);
    float blocks_before = 0;
    for (int s = 0; s < 4; ++s) {
      Stage& stage = stages_[s];
      const int64_t width = widths[s];
      const auto halve = [&](int64_t in, int64_t out, Activation activation, const char* conv, const char* norm) {
        const std::string name = fmt::format("patch_embed{}.", s + 1);
        stage.entry.push_back(
            &add<ConvBn>("", in, out, layer(out, 3, 1, 2), activation, ConvBnNames{name + conv, name + norm}));
      };
      if (s == 0) {
        halve(in_channels_, width / 2, Activation::Gelu, "proj.0", "proj.1");
        halve(width / 2, width, Activation::None, "proj.3", "proj.4");
      } else {
        halve(widths[s - 1], width, Activation::None, "proj", "norm");
      }
      for (int64_t j = 0; j < depths[s]; ++j)
        stage.blocks.push_back(&add<Block>(fmt::format("block{}.{}", s + 1, j), width, kMlpRatios[s] * width,
                                           rate_step * blocks_before++));
      stage.norm = &add<LayerNorm>(fmt::format("norm{}", s + 1), width);
    }
  }

  std::vector<Tensor> operator()(const Tensor& image) const override {
    std::vector<Tensor> outputs;
    outputs.reserve(stages_.size());
    for (const auto& [entry, blocks, norm] : stages_)
      outputs.push_back((*norm)(through(blocks, through(entry, outputs.empty() ? image : outputs.back()))));
    return outputs;
  }

  std::vector<int64_t> stage_channels() const override { return {widths_.begin(), widths_.end()}; }
  int64_t in_channels() const override { return in_channels_; }

 private:
  struct Stage {
    std::vector<const ConvBn*> entry;
    std::vector<const Block*> blocks;
    const LayerNorm* norm = nullptr;
  };

  int64_t in_channels_;
  Four widths_;
  std::array<Stage, 4> stages_;
};

Register<Backbone, Mscan> registered(const char* name, Four widths, Four depths, double drop_rate = 0.1) {
  return {name, "SegNeXt's encoder.",
          with_backbone_options({Option("drop_path_rate", Option::Type::Number, "how often the last block is skipped")
                                     .by_default(drop_rate)
                                     .within(0, 0.99)}),
          widths, depths};
}

constexpr Four kWide{64, 128, 320, 512};

[[maybe_unused]] const std::array kSizes{
    registered("MSCAN_T", {32, 64, 160, 256}, {3, 3, 5, 2}), registered("MSCAN_S", kWide, {2, 2, 4, 2}),
    registered("MSCAN_B", kWide, {3, 3, 12, 3}), registered("MSCAN_L", kWide, {3, 5, 27, 3}, 0.3)};

}  // namespace
}  // namespace dyseg

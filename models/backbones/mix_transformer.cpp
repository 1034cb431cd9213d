// The encoder of Xie et al., "SegFormer" (2021): four stages of attention to a shrunken copy of the plane.
#include <cmath>
#include <numeric>

#include <dyseg/framework/registry.h>
#include <dyseg/models/layers.h>
#include <dyseg/models/model.h>
#include <dyseg/models/transformer.h>
#include <dyseg/ops/nn.h>

namespace dyseg {
namespace {

using Four = std::array<int64_t, 4>;

constexpr Four kHeads{1, 2, 5, 8}, kReductions{8, 4, 2, 1};
constexpr float kEmbeddingEpsilon = 1e-5F;

/// He's rule, by the outputs.
Conv2dOptions spatial(int64_t out, Conv2dOptions options) {
  options.deviation =
      std::sqrt(2 * static_cast<float>(options.groups) / static_cast<float>(options.kernel.area() * out));
  return options;
}

class Block : public Module {
 public:
  Block(const Options& options, int stage, int64_t width, float drop_rate)
      : heads_(kHeads[stage]),
        scale_(options.has("qk_scale") ? options.real("qk_scale") : 0),
        norm1_(add<LayerNorm>("norm1", width, options.real("norm_epsilon"))),
        norm2_(add<LayerNorm>("norm2", width, options.real("norm_epsilon"))),
        query_(add<Conv2d>("attn.q", width, width, kLinearLayer)),
        key_and_value_(add<Conv2d>("attn.kv", width, 2 * width, kLinearLayer)),
        output_(add<Conv2d>("attn.proj", width, width, kLinearLayer)),
        widen_(add<Conv2d>("mlp.fc1", width, 4 * width, kLinearLayer)),
        mix_(add<Conv2d>("mlp.dwconv.dwconv", 4 * width, 4 * width,
                         spatial(4 * width, {.kernel = 3, .groups = 4 * width}))),
        narrow_(add<Conv2d>("mlp.fc2", 4 * width, width, kLinearLayer)),
        drop_(add<Dropout>("drop_path", drop_rate, Dropout::Unit::Sample)) {
    const int64_t ratio = kReductions[stage];
    if (ratio == 1) return;
    reduce_ = &add<Conv2d>("attn.sr", width, width, spatial(width, {.kernel = ratio, .stride = ratio, .padding = 0}));
    reduced_norm_ = &add<LayerNorm>("attn.norm", width, kEmbeddingEpsilon);
  }

  const LayerNorm& first_norm() const { return norm1_; }

  /// x has been through first_norm(), and the result through `next`.
  NormedSum operator()(NormedSum x, const LayerNorm& next) const {
    const auto scope = enter();
    x = norm2_.after_adding(x.sum, droppable(attend(x.normed)));
    return next.after_adding(x.sum, droppable(narrow_(through_gelu(mix_, widen_(x.normed)))));
  }

 private:
  Tensor attend(const Tensor& x) const {
    const Tensor keys_and_values = key_and_value_(reduce_ == nullptr ? x : (*reduced_norm_)((*reduce_)(x)));
    return output_(attention({query_(x), keys_and_values}, heads_, scale_));
  }
  Branch droppable(const Tensor& values) const {
    return {.values = values, .kept = drop_.factors(values, DType::Float32)};
  }

  int64_t heads_;
  float scale_;
  const LayerNorm &norm1_, &norm2_;
  const Conv2d &query_, &key_and_value_, &output_, &widen_, &mix_, &narrow_;
  const Dropout& drop_;
  const Conv2d* reduce_ = nullptr;
  const LayerNorm* reduced_norm_ = nullptr;
};

class MixTransformer : public Backbone {
 public:
  static constexpr bool kRunsTuned = true;

  MixTransformer(const Options& options, int64_t head_width, Four depths)
      : in_channels_(options.integer("in_channels")) {
    // The rate rises from block to block.
    const float rate_step =
        options.real("drop_path_rate") / static_cast<float>(std::reduce(depths.begin(), depths.end()) - 1);
    float blocks_before = 0;
    for (int s = 0; s < 4; ++s) {
      const int64_t width = kHeads[s] * head_width;
      const std::string embedding = fmt::format("patch_embed{}.", s + 1);
      stages_[s] = {&add<Conv2d>(embedding + "proj", s == 0 ? in_channels_ : widths_.back(), width,
                                 spatial(width, {.kernel = s == 0 ? 7 : 3, .stride = s == 0 ? 4 : 2})),
                    &add<LayerNorm>(embedding + "norm", width, kEmbeddingEpsilon),
                    &add<LayerNorm>(fmt::format("norm{}", s + 1), width, options.real("norm_epsilon"))};
      for (int64_t j = 0; j < depths[s]; ++j)
        stages_[s].blocks.push_back(
            &add<Block>(fmt::format("block{}.{}", s + 1, j), options, s, width, rate_step * blocks_before++));
      widths_.push_back(width);
    }
  }

  std::vector<Tensor> operator()(const Tensor& image) const override {
    std::vector<Tensor> outputs(stages_.size());
    Tensor x = image;
    for (size_t s = 0; s < stages_.size(); ++s) outputs[s] = x = stages_[s](x);
    return outputs;
  }

  std::vector<int64_t> stage_channels() const override { return widths_; }
  int64_t in_channels() const override { return in_channels_; }

 private:
  struct Stage {
    Tensor operator()(const Tensor& input) const {
      const Tensor embedded = (*embedding)(input);
      NormedSum x{first_norm->as(DType::Float32, embedded), {}};
      x.normed = blocks[0]->first_norm().as(embedded.dtype(), x.sum);
      for (size_t i = 0; i < blocks.size(); ++i)
        x = (*blocks[i])(std::move(x), i + 1 < blocks.size() ? blocks[i + 1]->first_norm() : *last_norm);
      return x.normed;
    }

    const Conv2d* embedding = nullptr;
    const LayerNorm *first_norm = nullptr, *last_norm = nullptr;
    std::vector<const Block*> blocks = {};
  };

  int64_t in_channels_;
  std::array<Stage, 4> stages_;
  std::vector<int64_t> widths_;
};

Register<Backbone, MixTransformer> registered(const char* name, int64_t head_width, Four depths) {
  using enum Option::Type;
  return {
      name, "SegFormer's encoder. Images need sides of at least 29.",
      with_backbone_options(
          {Option("drop_path_rate", Number, "how often the last block is skipped").by_default(0.1).within(0, 0.99),
           Option("qk_scale", Number, "by default one over the root of a head's channels").optional().at_least(1e-9),
           Option("norm_epsilon", Number, "of the blocks' norms; transformers has 1e-5").by_default(1e-6).within(0, 1),
           Option("attn_drop_rate", Number, "only 0").optional().within(0, 0),
           Option("img_size", Integer, "has no effect").optional()}),
      head_width, depths};
}

[[maybe_unused]] const std::array kSizes{
    registered("MixVisionTransformer_B0", 32, {2, 2, 2, 2}),  registered("MixVisionTransformer_B1", 64, {2, 2, 2, 2}),
    registered("MixVisionTransformer_B2", 64, {3, 4, 6, 3}),  registered("MixVisionTransformer_B3", 64, {3, 4, 18, 3}),
    registered("MixVisionTransformer_B4", 64, {3, 8, 27, 3}), registered("MixVisionTransformer_B5", 64, {3, 6, 40, 3})};

}  // namespace
}  // namespace dyseg

// After Oquab et al., "DINOv2" (2023): a plain vision transformer. The tensors have the names that transformers gives.
#include <dyseg/framework/registry.h>
#include <dyseg/models/layers.h>
#include <dyseg/models/model.h>
#include <dyseg/models/transformer.h>
#include <dyseg/ops/nn.h>
#include <dyseg/ops/shapes.h>

namespace dyseg {
namespace {

constexpr int64_t kPatch = 14, kTableSide = 37, kTaps = 4;
constexpr float kEpsilon = 1e-6F;

class Block : public Module {
 public:
  Block(int64_t width, int64_t heads)
      : heads_(heads),
        norm1_(add<LayerNorm>("norm1", width, kEpsilon)),
        norm2_(add<LayerNorm>("norm2", width, kEpsilon)),
        query_(add<Conv2d>("attention.attention.query", width, width, kLinearLayer)),
        key_(add<Conv2d>("attention.attention.key", width, width, kLinearLayer)),
        value_(add<Conv2d>("attention.attention.value", width, width, kLinearLayer)),
        output_(add<Conv2d>("attention.output.dense", width, width, kLinearLayer)),
        widen_(add<Conv2d>("mlp.fc1", width, 4 * width, kLinearLayer)),
        narrow_(add<Conv2d>("mlp.fc2", 4 * width, width, kLinearLayer)),
        gain1_(add_parameter("layer_scale1.lambda1", {width}, {1})),
        gain2_(add_parameter("layer_scale2.lambda1", {width}, {1})) {}

  const LayerNorm& first_norm() const { return norm1_; }

  /// x has been through first_norm(), and the result through `next`.
  NormedSum operator()(NormedSum x, const LayerNorm& next) const {
    const auto scope = enter();
    x = norm2_.after_adding(x.sum,
                            {output_(attention(side_by_side({&query_, &key_, &value_}, x.normed), heads_)), gain1_});
    return next.after_adding(x.sum, {narrow_(through_gelu(widen_, x.normed)), gain2_});
  }

 private:
  int64_t heads_;
  const LayerNorm &norm1_, &norm2_;
  const Conv2d &query_, &key_, &value_, &output_, &widen_, &narrow_;
  Tensor gain1_, gain2_;
};

class Dinov2 : public Backbone {
 public:
  static constexpr bool kRunsTuned = true;

  Dinov2(const Options& options, int64_t heads)
      : in_channels_(options.integer("in_channels")),
        width_(heads * options.integer("head_channels")),
        patch_pixels_(options.integer("patch_pixels")),
        projection_(add<Conv2d>("embeddings.patch_embeddings.projection", in_channels_, width_,
                                Conv2dOptions{.kernel = kPatch, .stride = kPatch, .padding = 0, .deviation = 0.02F})),
        class_token_(add_parameter("embeddings.cls_token", {1, 1, width_}, {0, 1e-6F})),
        positions_(
            add_parameter("embeddings.position_embeddings", {1, 1 + kTableSide * kTableSide, width_}, {0, 0.02F})),
        norm_(add<LayerNorm>("layernorm", width_, kEpsilon)) {
    if (options.integer("blocks") % kTaps != 0) options["blocks"].fail("must be a multiple of {}", kTaps);
    for (int64_t i = 0; i < options.integer("blocks"); ++i)
      blocks_.push_back(&add<Block>(fmt::format("encoder.layer.{}", i), width_, heads));
    if (options.boolean("frozen")) set_frozen(true);
  }

  std::vector<Tensor> operator()(const Tensor& image) const override {
    const auto scope = enter();
    const Size2 grid((image.size(2) + patch_pixels_ - 1) / patch_pixels_,
                     (image.size(3) + patch_pixels_ - 1) / patch_pixels_);
    const Tensor patches = projection_(resize(image, {grid.height * kPatch, grid.width * kPatch}));
    // One column of pixels: the class token, and then the patches.
    const auto column = [](const Tensor& tokens) { return to_plane(tokens, {tokens.size(1), 1}); };
    const Tensor table = to_plane(slice(positions_, 1, 1, kTableSide * kTableSide), kTableSide);
    const Tensor added = concat({class_token_ + slice(positions_, 1, 0, 1), to_tokens(resize_bicubic(table, grid))}, 1);
    NormedSum x{column(pad(to_tokens(patches), 1, 1, 0) + added), {}};
    x.normed = blocks_[0]->first_norm().as(patches.dtype(), x.sum);
    std::vector<Tensor> taps;
    for (size_t done = 1; done <= blocks_.size(); ++done) {
      const bool is_last = done == blocks_.size();
      x = (*blocks_[done - 1])(std::move(x), is_last ? norm_ : blocks_[done]->first_norm());
      if (done % (blocks_.size() / kTaps) != 0) continue;
      const Tensor tap = is_last ? x.normed : norm_.as(patches.dtype(), x.sum);
      taps.push_back(slice(tap, 2, 1, grid.area()).view(patches.shape()));
    }
    return taps;
  }

  std::vector<int64_t> stage_channels() const override { return {width_, width_, width_, width_}; }
  int64_t in_channels() const override { return in_channels_; }

 private:
  int64_t in_channels_, width_, patch_pixels_;
  const Conv2d& projection_;
  Tensor class_token_, positions_;
  const LayerNorm& norm_;
  std::vector<const Block*> blocks_;
};

std::vector<Option> declared() {
  using enum Option::Type;
  return with_backbone_options(
      {Option("patch_pixels", Integer,
              "the image is resized so that this many pixels fill a patch of 14; fewer see finer")
           .by_default(kPatch)
           .within(2, 56),
       Option("frozen", Boolean, "as the config's `freeze: backbone`").by_default(false),
       Option("head_channels", Integer, "of each attention head; pretrained weights need 64")
           .by_default(64)
           .within(4, 256),
       Option("blocks", Integer, "a stage ends after each quarter; pretrained weights need 12")
           .by_default(12)
           .within(4, 48)});
}

const Register<Backbone, Dinov2> kSmall("DINOv2_small",
                                        "A vision transformer of 22 M values, for hf://facebook/dinov2-small.",
                                        declared(), 6);
const Register<Backbone, Dinov2> kBase("DINOv2_base",
                                       "A vision transformer of 87 M values, for hf://facebook/dinov2-base.",
                                       declared(), 12);

}  // namespace
}  // namespace dyseg

// Guo et al., "SegNeXt" (2022). Its head replaces the fused stages by a factorisation of low rank, after Geng et al.,
// "Is Attention Better Than Matrix Decomposition?" (2021).
#include <dyseg/framework/registry.h>
#include <dyseg/models/heads.h>
#include <dyseg/models/model.h>
#include <dyseg/ops/math.h>
#include <dyseg/ops/nn.h>
#include <dyseg/ops/shapes.h>

namespace dyseg {
namespace {

using enum Option::Type;

const ConvBnNames kNames{"_conv", "_group_norm"};
constexpr const char* kBases = "decode_head.hamburger.bases";

Tensor transposed(const Tensor& matrices) { return permute(matrices, {0, 2, 1}); }

/// Multiplicative updates bring shares [pixels, rank] times bases [rank, channels] near to x, which is not negative.
Tensor factorized(const Tensor& x, Tensor bases, int steps) {
  constexpr float kEpsilon = 1e-6F;
  const Tensor tokens = to_tokens(to_float32(x));
  bases = bases / sqrt(sum(bases * bases, {2}));
  Tensor shares;
  for (int step = 0;; ++step) {
    const Tensor columns = transposed(bases);
    const Tensor matches = matmul(tokens, columns);
    if (step == 0) shares = softmax(matches, 2);
    shares = shares * matches / (matmul(shares, matmul(bases, columns)) + kEpsilon);
    if (step == steps) return to_plane(matmul(shares, bases), x.plane());
    const Tensor rows = transposed(shares);
    bases = bases * matmul(rows, tokens) / (matmul(matmul(rows, shares), bases) + kEpsilon);
  }
}

Options nested(const Options& outer, const char* key, const std::vector<Option>& declared) {
  return {key, declared, outer.has(key) ? outer[key] : Value::map()};
}

Options decoder_options(const Options& model) {
  const auto width = [](const char* name, double usual) {
    return Option(name, Integer, "").by_default(usual).within(1, 65536);
  };
  Options options =
      nested(model, "decoder_cfg",
             {width("channels", 256), width("ham_channels", 512), Option("ham_kwargs", Any, "").optional(),
              Option("dropout_rate", Number, "").by_default(0.1).within(0, 0.99), align_corners_option()});
  for (const char* key : {"channels", "ham_channels"}) {
    if (options.integer(key) % ConvGroupNorm::kGroups != 0)
      options[key].fail("must be a multiple of {}, found {}", ConvGroupNorm::kGroups, options.integer(key));
  }
  return options;
}

class SegNext : public ModelOnBackbone {
 public:
  explicit SegNext(const Options& options)
      : ModelOnBackbone(options, {1, SIZE_MAX, "at least one stage, the finest first"}) {
    const Options decoder = decoder_options(options);
    const Options factors = nested(decoder, "ham_kwargs",
                                   {Option("MD_R", Integer, "").by_default(64).within(1, 4096),
                                    Option("RAND_INIT", Boolean, "").by_default(true)});
    const int64_t width = decoder.integer("ham_channels");
    int64_t in = 0;
    for (const int64_t channels : feature_channels()) in += channels;
    align_corners_ = decoder.boolean("align_corners");
    draws_bases_ = factors.boolean("RAND_INIT");
    squeeze_ = &add<ConvGroupNorm>("decode_head.squeeze", in, width, 1, kNames);
    before_ = &add<Conv2d>("decode_head.hamburger.ham_in", width, width, Conv2dOptions{});
    after_ = &add<ConvGroupNorm>("decode_head.hamburger.ham_out", width, width, 1, kNames);
    align_ = &add<ConvGroupNorm>("decode_head.align", width, decoder.integer("channels"), 1, kNames);
    dropout_ = &add<Dropout>("decode_head.dropout", decoder.real("dropout_rate"), Dropout::Unit::Channel);
    classifier_ =
        &noted(add<Conv2d>("decode_head.conv_seg", decoder.integer("channels"), num_classes(), Conv2dOptions{}));
    bases_ = add_buffer(kBases, {1, factors.integer("MD_R"), width}, kNearlyUniform);
  }

  std::vector<Logits> operator()(const Tensor& image) const override {
    const Tensor x = relu((*squeeze_)(concat_resized(features(image), align_corners_)));
    const Tensor bases =
        training() && draws_bases_ ? random_uniform(bases_.shape().with(0, x.size(0)), x.device()) : abs(bases_);
    const Tensor mixed = relu(x + (*after_)(factorized(relu((*before_)(x)), bases, training() ? 6 : 7)));
    return {{(*classifier_)((*dropout_)(relu((*align_)(mixed)))), image, align_corners_}};
  }

  /// PaddleSeg draws the first bases anew for every image, so that no two evaluations agree, and stores none.
  void adapt_stored(NamedTensors& stored) const override {
    std::vector<float> drawn(bases_.count());
    for (int64_t i = 0; i < bases_.count(); ++i) drawn[i] = RandomKey(0).uniform(i);
    stored.try_emplace(kBases, from_vector(bases_.shape(), drawn));
  }

 private:
  static constexpr Init kNearlyUniform{0.5F, 0.29F};

  bool align_corners_, draws_bases_;
  const ConvGroupNorm *squeeze_, *after_, *align_;
  const Conv2d *before_, *classifier_;
  const Dropout* dropout_;
  Tensor bases_;
};

const Register<SegmentationModel, SegNext> kSegNext(
    "SegNeXt", "A light head that sees the whole image, meant for MSCAN.",
    ModelOnBackbone::with_common_options(
        {Option("decoder_cfg", Any,
                "{channels: 256, ham_channels: 512, dropout_rate: 0.1, align_corners: false, ham_kwargs: {MD_R: 64, "
                "RAND_INIT: true}}, or any of those; MD_R is the rank, and without RAND_INIT training starts from the "
                "stored bases, as evaluation does")
             .optional(),
         Option("backbone_indices", Integers, "the stages, the finest first").by_default(Value::numbers({1, 2, 3}))}));

}  // namespace
}  // namespace dyseg

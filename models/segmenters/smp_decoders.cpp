// Three decoders of segmentation_models.pytorch, with its tensor names, on any backbone.
#include <cmath>

#include <dyseg/framework/registry.h>
#include <dyseg/models/heads.h>
#include <dyseg/models/model.h>
#include <dyseg/models/transformer.h>
#include <dyseg/ops/shapes.h>

namespace dyseg {
namespace {

constexpr size_t kLevels = 4;

/// A decoder on four levels, each half the size of the one before, and perhaps a fifth in front of them.
class Decoder : public ModelOnBackbone {
 protected:
  Decoder(const Options& options, size_t most_levels)
      : ModelOnBackbone(options, {1, SIZE_MAX, "a backbone with a stage", most_levels > kLevels}),
        widths_(feature_channels()) {
    widths_.resize(std::max(widths_.size(), kLevels), widths_.back());
    widths_.erase(widths_.begin(), widths_.end() - std::min(std::ssize(widths_), static_cast<int64_t>(most_levels)));
  }

  const std::vector<int64_t>& widths() const { return widths_; }

  /// A plain transformer's stages, which have one size, are resized. Missing ones are pooled from the last.
  std::vector<Tensor> levels(const Tensor& image) const {
    std::vector<Tensor> maps = features(image);
    if (maps.size() == kLevels && maps.front().shape() == maps.back().shape()) {
      for (size_t i = 0; i < kLevels; ++i) {
        const int64_t stride = 4 << i;
        maps[i] = resize(maps[i], {(image.size(2) + stride - 1) / stride, (image.size(3) + stride - 1) / stride});
      }
    }
    while (maps.size() < kLevels)
      maps.push_back(avg_pool2d(maps.back(), {.kernel = 2, .stride = 2, .ceil_mode = true}));
    return {maps.end() - std::ssize(widths_), maps.end()};
  }

  const ConvBn* unit(const std::string& name, int64_t in, int64_t out, int64_t kernel) {
    return &add<ConvBn>("decoder." + name, in, out, Conv2dOptions{.kernel = kernel, .bias = false}, Activation::Relu,
                        kNumberedNames);
  }

  const Conv2d* add_classifier(int64_t in, int64_t kernel) {
    const float xavier = std::sqrt(2 / static_cast<float>((in + num_classes()) * kernel * kernel));
    return &noted(
        add<Conv2d>("segmentation_head.0", in, num_classes(), Conv2dOptions{.kernel = kernel, .deviation = xavier}));
  }

 private:
  std::vector<int64_t> widths_;
};

class Unet : public Decoder {
 public:
  explicit Unet(const Options& options) : Decoder(options, kLevels + 1) {
    const std::vector<int64_t> outs = options.integers("decoder_channels");
    if (outs.size() != blocks_.size())
      options["decoder_channels"].fail("expected {} numbers, found {}", blocks_.size(), outs.size());
    int64_t in = widths().back();
    for (size_t i = 0; i < outs.size(); ++i) {
      const int64_t joined = i + 1 < widths().size() ? widths()[widths().size() - 2 - i] : 0;
      blocks_[i] = {unit(fmt::format("blocks.{}.conv1", i), in + joined, outs[i], 3),
                    unit(fmt::format("blocks.{}.conv2", i), outs[i], outs[i], 3)};
      in = outs[i];
    }
    classifier_ = add_classifier(in, 3);
  }

  std::vector<Logits> operator()(const Tensor& image) const override {
    std::vector<Tensor> skips = levels(image);
    const auto take_last = [&] {
      Tensor last = skips.back();
      skips.pop_back();
      return last;
    };
    Tensor x = take_last();
    for (const auto& block : blocks_) {
      if (skips.empty()) {
        const Size2 half(std::max<int64_t>(image.size(2) / 2, 1), std::max<int64_t>(image.size(3) / 2, 1));
        x = resize_nearest(x, &block == &blocks_.back() ? image.plane() : half);
      } else {
        x = resize_nearest(x, skips.back().plane());
        x = concat({x, take_last()});
      }
      x = through(block, std::move(x));
    }
    return {{(*classifier_)(x), image}};
  }

 private:
  std::array<std::vector<const ConvBn*>, kLevels + 1> blocks_;
  const Conv2d* classifier_;
};

class Fpn : public Decoder {
 public:
  explicit Fpn(const Options& options)
      : Decoder(options, kLevels),
        dropout_(add<Dropout>("decoder.dropout", options.real("decoder_dropout"), Dropout::Unit::Channel)) {
    const int64_t width = options.integer("decoder_pyramid_channels");
    const int64_t out = options.integer("decoder_segmentation_channels");
    if (out % ConvGroupNorm::kGroups != 0)
      options["decoder_segmentation_channels"].fail("must be a multiple of {}, found {}", ConvGroupNorm::kGroups, out);
    for (size_t level = 0; level < kLevels; ++level) {
      const std::string name = fmt::format("decoder.p{}{}", level + 2, level + 1 < kLevels ? ".skip_conv" : "");
      laterals_[level] = &add<Conv2d>(name, widths()[level], width, Conv2dOptions{});
      for (size_t j = 0; j < std::max<size_t>(level, 1); ++j) {
        steps_[level].push_back(
            &add<ConvGroupNorm>(fmt::format("decoder.seg_blocks.{}.block.{}.block", kLevels - 1 - level, j),
                                j == 0 ? width : out, out, 3, kNumberedNames));
      }
    }
    classifier_ = add_classifier(out, 1);
  }

  std::vector<Logits> operator()(const Tensor& image) const override {
    const std::vector<Tensor> maps = levels(image);
    Tensor above;
    Tensor total;
    for (size_t level = kLevels; level-- > 0;) {
      const Tensor lateral = (*laterals_[level])(maps[level]);
      Tensor x = above = above.defined() ? resize_nearest(above, lateral.plane()) + lateral : lateral;
      size_t reached = level;
      for (const ConvGroupNorm* step : steps_[level]) {
        x = relu((*step)(x));
        if (reached > 0) x = resize_like(x, maps[--reached], true);
      }
      total = total.defined() ? total + x : x;
    }
    return {{(*classifier_)(dropout_(total)), image, true}};
  }

 private:
  const Dropout& dropout_;
  std::array<const Conv2d*, kLevels> laterals_{};
  std::array<std::vector<const ConvGroupNorm*>, kLevels> steps_;
  const Conv2d* classifier_;
};

class UperNet : public Decoder {
 public:
  explicit UperNet(const Options& options) : Decoder(options, kLevels) {
    const int64_t width = options.integer("decoder_channels");
    for (size_t level = 0; level < kLevels; ++level) {
      norms_[level] = &add<LayerNorm>(fmt::format("decoder.feature_norms.{}", level), widths()[level], 1e-6F);
      pooled_[level] = unit(fmt::format("psp.blocks.{}.1", level), widths().back(), width, 1);
      if (level + 1 == kLevels) continue;
      laterals_[level] =
          unit(fmt::format("fpn_lateral_blocks.{}.conv_norm_relu", kLevels - 2 - level), widths()[level], width, 1);
      smoothers_[level] = unit(fmt::format("fpn_conv_blocks.{}", kLevels - 2 - level), width, width, 3);
    }
    pyramid_ = unit("psp.out_conv", widths().back() + std::ssize(pooled_) * width, width, 3);
    fuse_ = unit("fusion_block", std::ssize(norms_) * width, width, 3);
    classifier_ = add_classifier(width, 1);
  }

  std::vector<Logits> operator()(const Tensor& image) const override {
    std::vector<Tensor> maps = levels(image);
    for (size_t level = 0; level < kLevels; ++level) maps[level] = (*norms_[level])(maps[level]);
    std::vector<Tensor> averages;
    for (const int64_t bins : {1, 2, 3, 6})
      averages.push_back((*pooled_[averages.size()])(adaptive_avg_pool2d(maps.back(), bins)));
    Tensor above = maps.back() = pyramid_->on_pyramid(maps.back(), averages, false);
    for (size_t level = kLevels - 1; level-- > 0;) {
      const Tensor lateral = (*laterals_[level])(maps[level]);
      above = resize_like(above, lateral) + lateral;
      maps[level] = (*smoothers_[level])(above);
    }
    return {{(*classifier_)((*fuse_)(concat_resized(std::move(maps), false))), image, true}};
  }

 private:
  std::array<const LayerNorm*, kLevels> norms_{};
  std::array<const ConvBn*, kLevels> pooled_{};
  std::array<const ConvBn*, kLevels - 1> laterals_{}, smoothers_{};
  const ConvBn *pyramid_, *fuse_;
  const Conv2d* classifier_;
};

using enum Option::Type;

std::vector<Option> declared(std::vector<Option> own) {
  own.push_back(Option("output_stride", Integer, "passed to a backbone that has this option").by_default(32));
  return ModelOnBackbone::with_common_options(own);
}

Option width_option(const char* name, const char* help, double usual) {
  return Option(name, Integer, help).by_default(usual).within(1, 65536);
}

const Register<SegmentationModel, Unet> kUnet(
    "SmpUnet", "The Unet of segmentation_models.pytorch, on any backbone. It has a logit for every pixel.",
    declared({Option("decoder_channels", Integers, "of the five steps up")
                  .by_default(Value::numbers({256, 128, 64, 32, 16}))
                  .within(1, 65536)}));

const Register<SegmentationModel, Fpn> kFpn(
    "SmpFPN", "The FPN of segmentation_models.pytorch, on any backbone.",
    declared({width_option("decoder_pyramid_channels", "of each level", 256),
              width_option("decoder_segmentation_channels", "of their sum", 128),
              Option("decoder_dropout", Number, "of that sum's channels").by_default(0.2).within(0, 0.99)}));

const Register<SegmentationModel, UperNet> kUperNet("SmpUPerNet",
                                                    "The UPerNet of segmentation_models.pytorch, on any backbone.",
                                                    declared({width_option("decoder_channels", "of each level", 256)}));

}  // namespace
}  // namespace dyseg

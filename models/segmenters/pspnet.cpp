// Zhao et al., "Pyramid Scene Parsing Network" (2017), as PaddleSeg builds it.
#include <dyseg/framework/registry.h>
#include <dyseg/models/layers.h>
#include <dyseg/models/model.h>

namespace dyseg {
namespace {

/// Fuses a feature map with its own averages over a few coarse grids.
class PyramidPooling : public Module {
 public:
  PyramidPooling(int64_t in, int64_t out, const std::vector<int64_t>& bins, bool align_corners)
      : align_corners_(align_corners) {
    const int64_t reduced = in / std::ssize(bins);
    for (size_t i = 0; i < bins.size(); ++i) {
      // PaddleSeg concatenates the last bin first.
      levels_.insert(levels_.begin(),
                     {bins[i], &add<ConvBn>(fmt::format("stages.{}.1", i), in, reduced, Conv2dOptions{})});
    }
    fuse_ = &add<ConvBn>("conv_bn_relu2", in + reduced * std::ssize(bins), out, Conv2dOptions{.kernel = 3});
  }

  Tensor operator()(const Tensor& x) const {
    const auto scope = enter();
    std::vector<Tensor> averages;
    averages.reserve(levels_.size());
    for (const Level& level : levels_) averages.push_back(adaptive_avg_pool2d(x, level.bins));
    for (size_t i = 0; i < levels_.size(); ++i) averages[i] = (*levels_[i].reduce)(averages[i]);
    return fuse_->on_pyramid(x, averages, align_corners_);
  }

 private:
  struct Level {
    int64_t bins;
    const ConvBn* reduce;
  };

  bool align_corners_;
  std::vector<Level> levels_;
  const ConvBn* fuse_;
};

class AuxiliaryHead : public Module {
 public:
  AuxiliaryHead(int64_t in, int64_t classes, float dropout)
      : reduce_(add<ConvBn>("conv_bn_relu", in, in / 4, Conv2dOptions{.kernel = 3})),
        dropout_(add<Dropout>("dropout", dropout)),
        classifier_(add<Conv2d>("conv", in / 4, classes, Conv2dOptions{})) {}

  Tensor operator()(const Tensor& x) const { return classifier_(dropout_(reduce_(x))); }
  const Conv2d& classifier() const { return classifier_; }

 private:
  ConvBn& reduce_;
  Dropout& dropout_;
  Conv2d& classifier_;
};

class PspNet : public ModelOnBackbone {
 public:
  explicit PspNet(const Options& options)
      : ModelOnBackbone(options,
                        {options.boolean("enable_auxiliary_loss") ? 2U : 1U, 2, "[auxiliary stage, main stage]"}),
        align_corners_(options.boolean("align_corners")) {
    const int64_t width = options.integer("pp_out_channels");
    const float dropout = options.real("dropout_prob");
    pyramid_ = &add<PyramidPooling>("head.psp_module", feature_channels().back(), width, options.integers("bin_sizes"),
                                    align_corners_);
    dropout_ = &add<Dropout>("head.dropout", dropout);
    classifier_ = &add<Conv2d>("head.conv", width, num_classes(), Conv2dOptions{});
    if (options.boolean("enable_auxiliary_loss"))
      auxiliary_ = &add<AuxiliaryHead>("head.auxlayer", feature_channels().front(), num_classes(), dropout);
  }

  std::vector<Logits> operator()(const Tensor& image) const override {
    const std::vector<Tensor> taps = features(image);
    std::vector<Logits> outputs{{(*classifier_)((*dropout_)((*pyramid_)(taps.back()))), image, align_corners_}};
    if (auxiliary_ != nullptr && training()) outputs.push_back({(*auxiliary_)(taps.front()), image, align_corners_});
    return outputs;
  }

  int64_t output_count() const override { return auxiliary_ == nullptr ? 1 : 2; }
  std::vector<std::string> classifiers() const override {
    if (auxiliary_ == nullptr) return {classifier_->path()};
    return {classifier_->path(), auxiliary_->classifier().path()};
  }

 private:
  bool align_corners_;
  const PyramidPooling* pyramid_;
  const Dropout* dropout_;
  const Conv2d* classifier_;
  const AuxiliaryHead* auxiliary_ = nullptr;
};

using enum Option::Type;

const Register<SegmentationModel, PspNet> kPspNet(
    "PSPNet", "Pyramid pooling on a backbone's last stage, and an auxiliary head on the one before.",
    ModelOnBackbone::with_common_options(
        {Option("backbone_indices", Integers, "the stages for the auxiliary and the main head")
             .by_default(Value::numbers({2, 3})),
         Option("pp_out_channels", Integer, "channels of the fused map").by_default(1024).within(1, 65536),
         Option("bin_sizes", Integers, "cells along a side of each pyramid level")
             .by_default(Value::numbers({1, 2, 3, 6}))
             .within(1, 256),
         Option("enable_auxiliary_loss", Boolean, "add the auxiliary head, a second output").by_default(true),
         align_corners_option(), dropout_option()}));

}  // namespace
}  // namespace dyseg

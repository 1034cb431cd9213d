// Zhao et al., "Pyramid Scene Parsing Network" (2017), as PaddleSeg builds it.
#include <dyseg/framework/registry.h>
#include <dyseg/models/layers.h>
#include <dyseg/models/model.h>
#include <dyseg/ops/support/internal_ops.h>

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
    for (const Level& level : levels_) averages.push_back(keeping_type::adaptive_avg_pool2d(x, level.bins));
    for (size_t i = 0; i < levels_.size(); ++i) averages[i] = (*levels_[i].reduce)(averages[i]);
    return fuse_->on_pyramid(x, averages, align_corners_, std::nullopt);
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

/// Unlike Dropout, it keeps bfloat16.
class HeadDropout : public Module {
 public:
  explicit HeadDropout(float probability) : probability_(probability) {}

  Tensor operator()(const Tensor& x) const {
    const auto scope = enter();
    return training() && probability_ > 0 ? keeping_type::dropout(x, probability_) : x;
  }

 private:
  float probability_;
};

class AuxiliaryHead : public Module {
 public:
  AuxiliaryHead(int64_t in, int64_t classes, float dropout)
      : reduce_(add<ConvBn>("conv_bn_relu", in, in / 4, Conv2dOptions{.kernel = 3})),
        dropout_(add<HeadDropout>("dropout", dropout)),
        classifier_(add<Conv2d>("conv", in / 4, classes, Conv2dOptions{})) {}

  Tensor operator()(const Tensor& x) const { return classifier_(dropout_(reduce_(x))); }
  const Conv2d& classifier() const { return classifier_; }

 private:
  ConvBn& reduce_;
  HeadDropout& dropout_;
  Conv2d& classifier_;
};

Value backbone_implied(const Options& options) {
  Value implied = Value::map();
  implied.set("in_channels", options["in_channels"]);
  return implied;
}

class PspNet : public SegmentationModel {
 public:
  explicit PspNet(const Options& options)
      : classes_(options.integer("num_classes")),
        align_corners_(options.boolean("align_corners")),
        backbone_(adopt("backbone", build<Backbone>(options["backbone"], backbone_implied(options)))) {
    const bool auxiliary = options.boolean("enable_auxiliary_loss");
    const auto channels = backbone_.stage_channels();
    choose_stages(options, auxiliary, std::ssize(channels));
    const int64_t width = options.integer("pp_out_channels");
    const float dropout = options.real("dropout_prob");
    pyramid_ = &add<PyramidPooling>("head.psp_module", channels[main_stage_], width, options.integers("bin_sizes"),
                                    align_corners_);
    dropout_ = &add<HeadDropout>("head.dropout", dropout);
    classifier_ = &add<Conv2d>("head.conv", width, classes_, Conv2dOptions{});
    if (auxiliary) auxiliary_ = &add<AuxiliaryHead>("head.auxlayer", channels[auxiliary_stage_], classes_, dropout);
  }

  std::vector<Logits> operator()(const Tensor& image) const override {
    const std::vector<Tensor> features = backbone_(image);
    const Tensor fused = (*pyramid_)(features[main_stage_]);
    std::vector<Logits> outputs{{(*classifier_)((*dropout_)(fused)), image, align_corners_}};
    if (auxiliary_ != nullptr && training()) {
      outputs.push_back({(*auxiliary_)(features[auxiliary_stage_]), image, align_corners_});
    }
    return outputs;
  }

  int64_t output_count() const override { return auxiliary_ == nullptr ? 1 : 2; }
  int64_t num_classes() const override { return classes_; }
  int64_t in_channels() const override { return backbone_.in_channels(); }
  std::vector<std::string> classifiers() const override {
    if (auxiliary_ == nullptr) return {classifier_->path()};
    return {classifier_->path(), auxiliary_->classifier().path()};
  }

 private:
  void choose_stages(const Options& options, bool auxiliary, int64_t stages) {
    auto indices = options.integers("backbone_indices");
    if (indices.size() > 2 || (auxiliary && indices.size() != 2)) {
      options["backbone_indices"].fail("expected [auxiliary stage, main stage], found {}",
                                       options["backbone_indices"].to_json());
    }
    for (int64_t& index : indices) {
      if (index < -stages || index >= stages)
        options["backbone_indices"].fail("the backbone has stages 0 to {}, not {}", stages - 1, index);
      if (index < 0) index += stages;
    }
    auxiliary_stage_ = indices.front();
    main_stage_ = indices.back();
  }

  int64_t classes_;
  bool align_corners_;
  Backbone& backbone_;
  int64_t main_stage_ = 0, auxiliary_stage_ = 0;
  const PyramidPooling* pyramid_;
  const HeadDropout* dropout_;
  const Conv2d* classifier_;
  const AuxiliaryHead* auxiliary_ = nullptr;
};

using enum Option::Type;

const Register<SegmentationModel, PspNet> kPspNet(
    "PSPNet", "Pyramid pooling on a backbone's last stage, and an auxiliary head on the one before.",
    {Option("backbone", Any, "a backbone"),
     Option("num_classes", Integer, "a job takes the data set's").within(1, 4096),
     Option("backbone_indices", Integers, "the stages for the auxiliary and the main head")
         .by_default(Value::numbers({2, 3})),
     Option("pp_out_channels", Integer, "channels of the fused map").by_default(1024).within(1, 65536),
     Option("bin_sizes", Integers, "cells along a side of each pyramid level")
         .by_default(Value::numbers({1, 2, 3, 6}))
         .within(1, 256),
     Option("enable_auxiliary_loss", Boolean, "add the auxiliary head, a second output").by_default(true),
     Option("align_corners", Boolean, "the corner mode of every resize").by_default(false),
     Option("dropout_prob", Number, "dropout before each classifier").by_default(0.1).within(0, 0.99),
     Option("in_channels", Integer, "passed to the backbone; a job takes the data set's img_channels").optional(),
     Option("pretrained", Text, "the whole model's weights: a file or a URL").optional()});

}  // namespace
}  // namespace dyseg

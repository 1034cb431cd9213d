// Zhao et al., "Pyramid Scene Parsing Network" (2017), as PaddleSeg builds it.
#include <dyseg/framework/registry.h>
#include <dyseg/models/heads.h>
#include <dyseg/models/model.h>

namespace dyseg {
namespace {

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
    classifier_ = &noted(add<Conv2d>("head.conv", width, num_classes(), Conv2dOptions{}));
    if (!options.boolean("enable_auxiliary_loss")) return;
    const int64_t in = feature_channels().front();
    auxiliary_ = &noted(add<ClassifierHead>("head.auxlayer", in, num_classes(), ClassifierHead::Form{in / 4, dropout}));
  }

  std::vector<Logits> operator()(const Tensor& image) const override {
    const std::vector<Tensor> taps = features(image);
    std::vector<Logits> outputs{{(*classifier_)((*dropout_)((*pyramid_)(taps.back()))), image, align_corners_}};
    if (auxiliary_ != nullptr && training()) outputs.push_back({(*auxiliary_)(taps.front()), image, align_corners_});
    return outputs;
  }

 private:
  bool align_corners_;
  const PyramidPooling* pyramid_;
  const Dropout* dropout_;
  const Conv2d* classifier_;
  const ClassifierHead* auxiliary_ = nullptr;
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

// After Long et al., "Fully Convolutional Networks" (2015): PaddleSeg's plainest head, meant for HRNet.
#include <dyseg/framework/registry.h>
#include <dyseg/models/layers.h>
#include <dyseg/models/model.h>

namespace dyseg {
namespace {

class Fcn : public ModelOnBackbone {
 public:
  explicit Fcn(const Options& options)
      : ModelOnBackbone(options, {1, 1, "one stage"}), align_corners_(options.boolean("align_corners")) {
    const int64_t width = options.has("channels") ? options.integer("channels") : feature_channels()[0];
    const Conv2dOptions pointwise{.bias = options.boolean("bias"), .deviation = kSmallDeviation};
    mix_ = &add<ConvBn>("head.conv_1", feature_channels()[0], width, pointwise);
    classifier_ = &add<Conv2d>("head.cls", width, num_classes(), pointwise);
  }

  std::vector<Logits> operator()(const Tensor& image) const override {
    return {{(*classifier_)((*mix_)(features(image)[0])), image, align_corners_}};
  }

  int64_t output_count() const override { return 1; }
  std::vector<std::string> classifiers() const override { return {classifier_->path()}; }

 private:
  bool align_corners_;
  const ConvBn* mix_;
  const Conv2d* classifier_;
};

using enum Option::Type;

const Register<SegmentationModel, Fcn> kFcn(
    "FCN", "Two 1 x 1 convolutions on one stage of a backbone.",
    ModelOnBackbone::with_common_options(
        {Option("backbone_indices", Integers, "the stage; -1 is the last").by_default(Value::numbers({-1})),
         Option("channels", Integer, "between the two; by default the stage's").optional().within(1, 65536),
         Option("bias", Boolean, "of both").by_default(true), align_corners_option(), data_format_option()}));

}  // namespace
}  // namespace dyseg

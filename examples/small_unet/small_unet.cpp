// A model is one file. This one describes nothing by hand, and gets memory plans, exact tiles, folding and export.
#include <dyseg/framework/registry.h>
#include <dyseg/models/layers.h>
#include <dyseg/models/model.h>
#include <dyseg/ops/math.h>
#include <dyseg/ops/nn.h>
#include <dyseg/ops/shapes.h>

using namespace dyseg;  // NOLINT(google-build-using-namespace)

namespace {

/// Scales each channel by what the whole image's averages say of it.
class ChannelGate : public Module {
 public:
  explicit ChannelGate(int64_t channels)
      : weight_(add_parameter("weight", {channels, channels}, {0, 0.2F})),
        bias_(add_parameter("bias", {channels}, {1})) {}

  Tensor operator()(const Tensor& x) const {
    const auto scope = enter();
    const Tensor averages = reshape(mean(x, {2, 3}), {x.size(0), x.size(1)});
    return x * reshape(sigmoid(linear(averages, weight_, bias_)), {x.size(0), x.size(1), 1, 1});
  }

 private:
  Tensor weight_, bias_;
};

class SmallUnet : public SegmentationModel {
 public:
  static constexpr bool kRunsTuned = true;

  explicit SmallUnet(const Options& options)
      : classes_(options.integer("num_classes")),
        width_(options.integer("width")),
        stem_(add<ConvBn>("stem", 3, width_, Conv2dOptions{.kernel = 3, .stride = 2})),
        down_(add<ConvBn>("down", width_, 2 * width_, Conv2dOptions{.kernel = 3, .stride = 2})),
        depthwise_(add<Conv2d>("depthwise", 2 * width_, 2 * width_,
                               Conv2dOptions{.kernel = 5, .dilation = 2, .groups = 2 * width_})),
        norm_(add<BatchNorm2d>("norm", 2 * width_)),
        gate_(add<ChannelGate>("gate", 2 * width_)),
        up_(add<ConvBn>("up", 3 * width_, width_, Conv2dOptions{.kernel = 3})),
        classifier_(add<Conv2d>("classifier", width_, classes_, Conv2dOptions{})) {}

  std::vector<Logits> operator()(const Tensor& image) const override {
    const Tensor fine = stem_(image);
    const Tensor coarse = down_(fine);
    const Tensor context = gate_(silu(norm_(depthwise_(coarse)) + coarse));
    return {{classifier_(up_(concat({fine, resize_nearest(context, fine.plane())}))), image}};
  }

  int64_t output_count() const override { return 1; }
  int64_t num_classes() const override { return classes_; }
  int64_t in_channels() const override { return 3; }
  std::vector<std::string> classifiers() const override { return {classifier_.path()}; }

 private:
  int64_t classes_, width_;
  ConvBn &stem_, &down_;
  Conv2d& depthwise_;
  BatchNorm2d& norm_;
  ChannelGate& gate_;
  ConvBn& up_;
  Conv2d& classifier_;
};

const Register<SegmentationModel, SmallUnet> kModel(
    "SmallUnet", "Two steps down and one up, with a depthwise layer and a gate on the channels.",
    {Option("num_classes", Option::Type::Integer, "a job takes its data set's").at_least(1),
     Option("width", Option::Type::Integer, "channels of the first layer").by_default(16).within(1, 1024)});

}  // namespace

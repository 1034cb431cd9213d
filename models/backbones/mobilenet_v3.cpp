// The large network of Howard et al., "Searching for MobileNetV3" (2019), as timm builds it and as Paddle does.
#include <dyseg/framework/registry.h>
#include <dyseg/models/mobile.h>
#include <dyseg/models/model.h>

namespace dyseg {
namespace {

using enum Activation;

constexpr int64_t kStem = 16, kLastWidth = 960;

struct Row {
  int group;  ///< timm numbers the blocks within these.
  InvertedResidual::Sizes sizes;
};

// The squeezed widths are timm's.
constexpr Row kRows[] = {{0, {3, 16, 16, Relu}},
                         {1, {3, 64, 24, Relu, 0, 2}},
                         {1, {3, 72, 24, Relu}},
                         {2, {5, 72, 40, Relu, 24, 2}},
                         {2, {5, 120, 40, Relu, 32}},
                         {2, {5, 120, 40, Relu, 32}},
                         {3, {3, 240, 80, HardSwish, 0, 2}},
                         {3, {3, 200, 80, HardSwish}},
                         {3, {3, 184, 80, HardSwish}},
                         {3, {3, 184, 80, HardSwish}},
                         {4, {3, 480, 112, HardSwish, 120}},
                         {4, {3, 672, 112, HardSwish, 168}},
                         {5, {5, 672, 160, HardSwish, 168, 2}},
                         {5, {5, 960, 160, HardSwish, 240}},
                         {5, {5, 960, 160, HardSwish, 240}}};

class MobileNetV3 : public Backbone {
 public:
  static constexpr bool kRunsTuned = true;

  std::vector<Tensor> operator()(const Tensor& image) const override { return from_part(1, image); }
  std::vector<Tensor> with_stem(const Tensor& image) const override { return from_part(0, image); }
  std::vector<int64_t> stage_channels() const override { return {24, 40, 112, last_ == nullptr ? 160 : kLastWidth}; }
  int64_t stem_channels() const override { return kStem; }
  int64_t in_channels() const override { return in_channels_; }

 protected:
  MobileNetV3(const Options& options, const ConvBnNames& stem)
      : in_channels_(options.integer("in_channels")),
        stem_(add<ConvBn>("", in_channels_, kStem, Conv2dOptions{.kernel = 3, .stride = 2, .bias = false}, HardSwish,
                          stem)) {}

  /// In the order of kRows.
  void add_block(const std::string& name, const Row& row, const InvertedResidual::Form& form) {
    constexpr int kPartOfGroup[] = {0, 1, 2, 3, 3, 4};
    parts_[kPartOfGroup[row.group]].push_back(
        &add<InvertedResidual>(name, std::exchange(width_, row.sizes.out), row.sizes, form));
  }
  void add_last_unit(const std::string& name, const ConvBnNames& names) {
    last_ = &add<ConvBn>(name, width_, kLastWidth, Conv2dOptions{.bias = false}, HardSwish, names);
  }

 private:
  std::vector<Tensor> from_part(size_t first, const Tensor& image) const {
    std::vector<Tensor> outputs;
    Tensor x = stem_(image);
    for (size_t part = 0; part < parts_.size(); ++part) {
      x = through(parts_[part], std::move(x));
      if (part >= first) outputs.push_back(x);
    }
    if (last_ != nullptr) outputs.back() = (*last_)(x);
    return outputs;
  }

  int64_t in_channels_, width_ = kStem;
  const ConvBn& stem_;
  std::array<std::vector<const InvertedResidual*>, 5> parts_;
  const ConvBn* last_ = nullptr;
};

class OfTimm : public MobileNetV3 {
 public:
  explicit OfTimm(const Options& options) : MobileNetV3(options, {"conv_stem", "bn1"}) {
    using Form = InvertedResidual::Form;
    const Form first{std::nullopt, {"conv_dw", "bn1"}, {"conv_pw", "bn2"}, "", "", 0};
    const Form later{ConvBnNames{"conv_pw", "bn1"},
                     {"conv_dw", "bn2"},
                     {"conv_pwl", "bn3"},
                     "se.conv_reduce",
                     "se.conv_expand",
                     1.0F / 6};
    std::map<int, int> counts;
    for (const Row& row : kRows)
      add_block(fmt::format("blocks.{}.{}", row.group, counts[row.group]++), row, row.group == 0 ? first : later);
    add_last_unit("blocks.6.0", {"conv", "bn1"});
  }
};

class OfPaddle : public MobileNetV3 {
 public:
  OfPaddle(const Options& options, bool is_dilated) : MobileNetV3(options, {"conv.conv", "conv.bn"}) {
    int64_t dilation = 1;
    int index = 0;
    for (Row row : kRows) {
      if (row.sizes.squeezed > 0) row.sizes.squeezed = row.sizes.hidden / 4;
      row.sizes.dilation = dilation;
      if (is_dilated && row.group >= 3) dilation *= std::exchange(row.sizes.stride, 1);
      add_block(fmt::format("blocks.{}", index++), row, InvertedResidual::Form::of_paddle("conv"));
    }
    exempt_from_decay(batch_norm_parameters(*this));
  }
};

const Register<Backbone, OfTimm> kOfTimm("MobileNetV3_large_100", "timm's model of that name.",
                                         with_backbone_options({}));
const Register<Backbone, OfPaddle> kOfPaddle[] = {
    {"MobileNetV3_large_x1_0", "PaddleSeg's, for LRASPP. Its batch norms have no weight decay.",
     with_backbone_options({}), false},
    {"MobileNetV3_large_x1_0_os8", "The same, dilated so that its last three stages have one size.",
     with_backbone_options({}), true}};

}  // namespace
}  // namespace dyseg

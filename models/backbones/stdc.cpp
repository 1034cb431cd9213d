// Fan et al., "Rethinking BiSeNet for Real-time Semantic Segmentation" (2021).
#include <array>

#include <dyseg/framework/registry.h>
#include <dyseg/models/layers.h>
#include <dyseg/models/model.h>

namespace dyseg {
namespace {

using Depth = std::array<int, 3>;

std::shared_ptr<ConvBn> unit(int64_t in, int64_t out, int64_t kernel, int64_t stride = 1) {
  return std::make_shared<ConvBn>(
      in, out, Conv2dOptions{.kernel = kernel, .stride = stride, .bias = false, .deviation = kSmallDeviation},
      Activation::Relu, ConvBnNames{"conv", "bn"});
}

/// A chain of ever thinner units, whose results are concatenated.
class DenseBlock : public Module {
 public:
  DenseBlock(int64_t in, int64_t out, bool halves) {
    for (const int64_t width : {out / 2, out / 4, out / 8, out / 8}) {
      units_.push_back(&adopt(fmt::format("conv_list.{}", units_.size()), unit(in, width, units_.empty() ? 1 : 3)));
      in = width;
    }
    if (!halves) return;
    const Conv2dOptions depthwise{
        .kernel = 3, .stride = 2, .groups = out / 2, .bias = false, .deviation = kSmallDeviation};
    halve_ = &add<ConvBn>("avd_layer", out / 2, out / 2, depthwise, Activation::None, ConvBnNames{"0", "1"});
  }

  Tensor operator()(const Tensor& x) const {
    const auto scope = enter();
    Tensor y = (*units_[0])(x);
    std::vector<Tensor> parts{halve_ == nullptr ? y : avg_pool2d(y, {.kernel = 3, .stride = 2, .padding = 1})};
    if (halve_ != nullptr) y = (*halve_)(y);
    for (size_t i = 1; i < units_.size(); ++i) y = parts.emplace_back((*units_[i])(y));
    return concat(parts);
  }

 private:
  std::vector<const ConvBn*> units_;
  const ConvBn* halve_ = nullptr;
};

class Stdc : public Backbone {
 public:
  static constexpr bool kRunsTuned = true;

  Stdc(const Options& options, const Depth& depth) : in_channels_(options.integer("in_channels")) {
    if (options.has("relative_lr")) set_rate_factor(options.number("relative_lr"));
    const int64_t base = options.integer("base_channels");
    if (base % 2 != 0) options["base_channels"].fail("must be even, found {}", base);
    channels_ = {base / 2, base, 4 * base, 8 * base, 16 * base};
    int index = 0;
    const auto next_name = [&] { return fmt::format("features.{}", index++); };
    stem_.push_back(&adopt(next_name(), unit(in_channels_, base / 2, 3, 2)));
    stem_.push_back(&adopt(next_name(), unit(base / 2, base, 3, 2)));
    for (size_t stage = 0; stage < stages_.size(); ++stage) {
      for (int i = 0; i < depth[stage]; ++i)
        stages_[stage].push_back(
            &add<DenseBlock>(next_name(), channels_[stage + (i == 0 ? 1 : 2)], channels_[stage + 2], i == 0));
    }
  }

  std::vector<Tensor> operator()(const Tensor& image) const override {
    std::vector<Tensor> features{(*stem_[0])(image)};
    features.push_back((*stem_[1])(features.back()));
    for (const auto& stage : stages_) features.push_back(through(stage, features.back()));
    return features;
  }

  std::vector<int64_t> stage_channels() const override { return channels_; }
  int64_t in_channels() const override { return in_channels_; }

 private:
  int64_t in_channels_;
  std::vector<int64_t> channels_;
  std::vector<const ConvBn*> stem_;
  std::array<std::vector<const DenseBlock*>, 3> stages_;
};

std::vector<Option> stdc_options() {
  using enum Option::Type;
  return with_backbone_options(
      {Option("relative_lr", Number, "multiplies the backbone's learning rate").optional().at_least(0),
       Option("block_num", Integer, "units in a block").optional().one_of({"4"}),
       Option("base_channels", Integer, "of the second stage; PaddleSeg's weights need 64")
           .by_default(64)
           .within(2, 1024)});
}

const Register<Backbone, Stdc> kStdcs[] = {
    {"STDC1", "A fast network with five stages, for PPLiteSeg.", stdc_options(), Depth{2, 2, 2}},
    {"STDC2", "STDC1 with twice the blocks.", stdc_options(), Depth{4, 5, 3}}};

}  // namespace
}  // namespace dyseg

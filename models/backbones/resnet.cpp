// ResNet of He et al. (2016), with the stride on the 3x3, and ResNet-D ("vd") of "Bag of Tricks" (2019): a stem of
// three 3x3s, and a shortcut that pools before it projects.
#include <array>

#include <dyseg/framework/registry.h>
#include <dyseg/models/layers.h>
#include <dyseg/models/model.h>

namespace dyseg {
namespace {

enum class Variant { Plain, Vd };

struct Depth {
  std::array<int, 4> blocks;
  bool bottleneck;
};

struct BlockShape {
  int64_t in, width, out, stride, dilation;
  bool bottleneck, projects;
  Variant variant;
};

class ResidualBlock : public Module {
 public:
  explicit ResidualBlock(const BlockShape& shape) : pools_(shape.stride == 2 && shape.variant == Variant::Vd) {
    const Conv2dOptions pointwise{.bias = false};
    const Conv2dOptions strided{.kernel = 3, .stride = shape.stride, .dilation = shape.dilation, .bias = false};
    if (shape.bottleneck) {
      add_unit(shape.in, shape.width, pointwise);
      add_unit(shape.width, shape.width, strided);
      add_unit(shape.width, shape.out, pointwise);
    } else {
      add_unit(shape.in, shape.width, strided);
      add_unit(shape.width, shape.out, {.kernel = 3, .dilation = shape.dilation, .bias = false});
    }
    if (!shape.projects) return;
    const Conv2dOptions projecting{.stride = pools_ ? 1 : shape.stride, .bias = false};
    projection_ = &add<ConvBn>("short", shape.in, shape.out, projecting, Activation::None);
  }

  Tensor operator()(const Tensor& x) const {
    const auto scope = enter();
    Tensor y = x;
    for (size_t i = 0; i + 1 < units_.size(); ++i) y = (*units_[i])(y);
    return (*units_.back())(y, shortcut(x));
  }

 private:
  void add_unit(int64_t in, int64_t out, const Conv2dOptions& options) {
    units_.push_back(&add<ConvBn>(fmt::format("conv{}", units_.size()), in, out, options));
  }

  Tensor shortcut(const Tensor& x) const {
    if (projection_ == nullptr) return x;
    return (*projection_)(pools_ ? avg_pool2d(x, {.kernel = 2, .stride = 2, .ceil_mode = true}) : x);
  }

  bool pools_;
  std::vector<const ConvBn*> units_;
  const ConvBn* projection_ = nullptr;
};

/// Stages that would pass the output stride are dilated instead of strided.
std::array<int64_t, 4> stage_dilations(int64_t output_stride) {
  if (output_stride == 8) return {1, 1, 2, 4};
  return {1, 1, 1, output_stride == 16 ? 2 : 1};
}

class ResNet : public Backbone {
 public:
  static constexpr bool kRunsTuned = true;

  ResNet(const Options& options, const Depth& depth, Variant variant)
      : in_channels_(options.integer("in_channels")), base_(options.integer("base_channels")) {
    add_stem(variant);
    const auto dilations = stage_dilations(options.integer("output_stride"));
    const auto multi_grid = options.integers("multi_grid");
    if (std::ssize(multi_grid) < depth.blocks[3]) {
      options["multi_grid"].fail("needs a factor for each of the last stage's {} blocks, found {}", depth.blocks[3],
                                 multi_grid.size());
    }
    int64_t in = base_;
    for (int stage = 0; stage < 4; ++stage) {
      const int64_t width = base_ << stage;
      const int64_t out = depth.bottleneck ? 4 * width : width;
      for (int i = 0; i < depth.blocks[stage]; ++i) {
        const int64_t dilation = dilations[stage] * (stage == 3 ? multi_grid[i] : 1);
        const int64_t stride = i == 0 && stage > 0 && dilation == 1 ? 2 : 1;
        const bool projects = variant == Variant::Vd ? i == 0 : in != out;
        const BlockShape shape{in, width, out, stride, dilation, depth.bottleneck, projects, variant};
        stages_[stage].push_back(&add<ResidualBlock>(fmt::format("bb_{}_{}", stage, i), shape));
        in = out;
      }
      channels_.push_back(out);
    }
  }

  std::vector<Tensor> operator()(const Tensor& image) const override {
    Tensor x = pooled(through(stem_, image));  // The stem's memory is free before the stages run.
    return stages(std::move(x));
  }

  std::vector<Tensor> with_stem(const Tensor& image) const override {
    const Tensor stem = through(stem_, image);
    std::vector<Tensor> all = stages(pooled(stem));
    all.insert(all.begin(), stem);
    return all;
  }

  int64_t stem_channels() const override { return base_; }
  std::vector<int64_t> stage_channels() const override { return channels_; }
  int64_t in_channels() const override { return in_channels_; }

 private:
  void add_stem(Variant variant) {
    const auto unit = [&](const char* name, int64_t in, int64_t out, int64_t kernel, int64_t stride) {
      stem_.push_back(&add<ConvBn>(name, in, out, Conv2dOptions{.kernel = kernel, .stride = stride, .bias = false}));
    };
    if (variant == Variant::Plain) return unit("conv1", in_channels_, base_, 7, 2);
    unit("conv1_1", in_channels_, base_ / 2, 3, 2);
    unit("conv1_2", base_ / 2, base_ / 2, 3, 1);
    unit("conv1_3", base_ / 2, base_, 3, 1);
  }

  Tensor pooled(const Tensor& stem) const {
    const auto scope = enter();
    return max_pool2d(stem, {.kernel = 3, .stride = 2, .padding = 1});
  }

  std::vector<Tensor> stages(Tensor x) const {
    std::vector<Tensor> features;
    for (const auto& stage : stages_) {
      x = through(stage, x);
      features.push_back(x);
    }
    return features;
  }

  int64_t in_channels_, base_;
  std::vector<const ConvBn*> stem_;
  std::array<std::vector<const ResidualBlock*>, 4> stages_;
  std::vector<int64_t> channels_;
};

std::vector<Option> resnet_options() {
  using enum Option::Type;
  return with_backbone_options(
      {Option("output_stride", Integer, "input pixels per cell of the last stage")
           .by_default(8)
           .one_of({"8", "16", "32"}),
       Option("multi_grid", Integers, "dilation factors of the last stage's blocks")
           .by_default(Value::numbers({1, 1, 1}))
           .within(1, 64),
       Option("base_channels", Integer,
              "of the first stage; fewer make a thinner network, for which no pretrained weights exist")
           .by_default(64)
           .within(2, 1024),
       data_format_option()});
}

constexpr Depth k18{{2, 2, 2, 2}, false};
constexpr Depth k34{{3, 4, 6, 3}, false};
constexpr Depth k50{{3, 4, 6, 3}, true};
constexpr Depth k101{{3, 4, 23, 3}, true};

const Register<Backbone, ResNet> kResNets[] = {
    {"ResNet18_vd", "ResNet-D with 18 layers; timm's resnet18d.", resnet_options(), k18, Variant::Vd},
    {"ResNet34_vd", "ResNet-D with 34 layers; timm's resnet34d.", resnet_options(), k34, Variant::Vd},
    {"ResNet50_vd", "ResNet-D with 50 layers; timm's resnet50d.", resnet_options(), k50, Variant::Vd},
    {"ResNet101_vd", "ResNet-D with 101 layers; timm's resnet101d.", resnet_options(), k101, Variant::Vd},
    {"ResNet18", "The plain ResNet with 18 layers; timm's resnet18.", resnet_options(), k18, Variant::Plain},
    {"ResNet34", "The plain ResNet with 34 layers; timm's resnet34.", resnet_options(), k34, Variant::Plain},
    {"ResNet50", "The plain ResNet with 50 layers; timm's resnet50.", resnet_options(), k50, Variant::Plain},
    {"ResNet101", "The plain ResNet with 101 layers; timm's resnet101.", resnet_options(), k101, Variant::Plain}};

}  // namespace
}  // namespace dyseg

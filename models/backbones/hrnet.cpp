// Wang et al., "Deep High-Resolution Representation Learning" (2019), as PaddleSeg builds it. Up to four branches, each
// with half the size and twice the channels of the one before, run side by side and keep exchanging their results.
#include <array>

#include <dyseg/framework/registry.h>
#include <dyseg/models/layers.h>
#include <dyseg/models/model.h>
#include <dyseg/ops/fused.h>

namespace dyseg {
namespace {

struct Design {
  int64_t width;                        ///< Of the first branch.
  int64_t bottleneck = 64, blocks = 4;  ///< The first stage's width; the blocks of each later branch.
  int64_t first_blocks = 4;
  std::array<int, 3> modules = {1, 4, 3};  ///< With two, three and four branches.
};

constexpr Conv2dOptions k1x1{.bias = false, .deviation = kSmallDeviation};
constexpr Conv2dOptions k3x3{.kernel = 3, .bias = false, .deviation = kSmallDeviation};

Conv2dOptions halving(const Options& options) {
  return {.kernel = 3,
          .stride = 2,
          .bias = false,
          .same_padding = options.boolean("padding_same"),
          .deviation = kSmallDeviation};
}

class ResidualBlock : public Module {
 public:
  explicit ResidualBlock(int64_t channels)
      : inner_{&add<ConvBn>("conv1", channels, channels, k3x3)},
        last_(add<ConvBn>("conv2", channels, channels, k3x3)) {}

  /// A bottleneck.
  ResidualBlock(int64_t in, int64_t width, bool projects)
      : inner_{&add<ConvBn>("conv1", in, width, k1x1), &add<ConvBn>("conv2", width, width, k3x3)},
        last_(add<ConvBn>("conv3", width, 4 * width, k1x1)),
        projection_(projects ? &add<ConvBn>("conv_down", in, 4 * width, k1x1, Activation::None) : nullptr) {}

  Tensor operator()(const Tensor& x) const {
    return last_(through(inner_, x), projection_ == nullptr ? x : (*projection_)(x));
  }

 private:
  std::vector<const ConvBn*> inner_;
  ConvBn& last_;
  const ConvBn* projection_ = nullptr;
};

/// Runs each branch, and then adds to each the results of all others.
class Exchange : public Module {
 public:
  Exchange(const std::string& tag, size_t count, const Design& design, const Options& options)
      : align_corners_(options.boolean("align_corners")), branches_(count) {
    for (size_t i = 0; i < count; ++i) {
      const int64_t channels = design.width << i;
      for (int64_t block = 1; block <= design.blocks; ++block) {
        const std::string name = fmt::format("branches_func.bb_{}_branch_layer_{}_{}", tag, i + 1, block);
        branches_[i].blocks.push_back(&add<ResidualBlock>(name, channels));
      }
      for (size_t j = 0; j < count; ++j) {
        const std::string name = fmt::format("fuse_func.residual_{}_layer_{}_{}", tag, i + 1, j + 1);
        if (j > i)
          branches_[i].from_coarser.push_back(&add<ConvBn>(name, design.width << j, channels, k1x1, Activation::None));
        if (j < i) add_descent(name, i, j, design.width, options);
      }
    }
  }

  std::vector<Tensor> operator()(std::vector<Tensor> maps) const {
    const auto scope = enter();
    for (size_t i = 0; i < maps.size(); ++i) maps[i] = through(branches_[i].blocks, std::move(maps[i]));
    std::vector<Tensor> fused = maps;
    for (size_t i = 0; i < maps.size(); ++i) {
      const auto& [blocks, from_finer, from_coarser] = branches_[i];
      for (size_t j = 0; j < i; ++j) fused[i] = (*from_finer[j].last)(through(from_finer[j].first, maps[j]), fused[i]);
      std::vector<Tensor> coarser(from_coarser.size());
      for (size_t k = 0; k < coarser.size(); ++k) coarser[k] = (*from_coarser[k])(maps[i + 1 + k]);
      if (!coarser.empty()) fused[i] = add_resized_and_relu(fused[i], coarser, align_corners_);
    }
    return fused;
  }

 private:
  struct Descent {
    std::vector<const ConvBn*> first;
    const ConvBn* last;
  };
  struct Branch {
    std::vector<const ResidualBlock*> blocks;
    std::vector<Descent> from_finer;
    std::vector<const ConvBn*> from_coarser;
  };

  void add_descent(const std::string& name, size_t to, size_t from, int64_t width, const Options& options) {
    const auto step = [&](size_t number, int64_t out, Activation activation) {
      return &add<ConvBn>(fmt::format("{}_{}", name, number), width << from, out, halving(options), activation);
    };
    Descent& descent = branches_[to].from_finer.emplace_back();
    for (size_t number = 1; number < to - from; ++number)
      descent.first.push_back(step(number, width << from, Activation::Relu));
    const bool ends_the_sum = to + 1 == branches_.size() && from + 1 == to;
    descent.last = step(to - from, width << to, ends_the_sum ? Activation::Relu : Activation::None);
  }

  bool align_corners_;
  std::vector<Branch> branches_;
};

class HrNet : public Backbone {
 public:
  static constexpr bool kRunsTuned = true;

  HrNet(const Options& options, const Design& design)
      : in_channels_(options.integer("in_channels")),
        width_(design.width),
        align_corners_(options.boolean("align_corners")) {
    for (const char* key : {"has_se", "use_psa"}) {
      if (options.has(key) && options.boolean(key))
        options[key].fail("dyseg's HRNet has no such layers. Set it to false.");
    }
    constexpr int64_t kStem = 64;
    stem_ = {&add<ConvBn>("conv_layer1_1", in_channels_, kStem, halving(options)),
             &add<ConvBn>("conv_layer1_2", kStem, kStem, halving(options))};
    int64_t coarsest = kStem;
    for (int64_t block = 1; block <= design.first_blocks; ++block) {
      first_stage_.push_back(
          &add<ResidualBlock>(fmt::format("la1.bb_layer2_{}", block), coarsest, design.bottleneck, block == 1));
      coarsest = 4 * design.bottleneck;
    }
    first_branch_ = &add<ConvBn>("tr1.transition_tr1_layer_1", coarsest, width_, k3x3);
    for (size_t count = 2; count <= 4; ++count) {
      const std::string name = fmt::format("tr{0}.transition_tr{0}_layer_{1}", count - 1, count);
      Stage stage{&add<ConvBn>(name, coarsest, width_ << (count - 1), halving(options)), {}};
      coarsest = width_ << (count - 1);
      for (int module = 1; module <= design.modules[count - 2]; ++module) {
        const std::string tag = fmt::format("st{}_{}", count, module);
        stage.modules.push_back(&add<Exchange>(fmt::format("st{}.stage_{}", count, tag), tag, count, design, options));
      }
      stages_.push_back(std::move(stage));
    }
  }

  std::vector<Tensor> operator()(const Tensor& image) const override {
    const auto scope = enter();
    std::vector<Tensor> maps{through(first_stage_, through(stem_, image))};
    for (const Stage& stage : stages_) {
      maps.push_back((*stage.new_branch)(maps.back()));
      if (maps.size() == 2) maps[0] = (*first_branch_)(maps[0]);
      for (const Exchange* module : stage.modules) maps = (*module)(std::move(maps));
    }
    for (size_t i = 1; i < maps.size(); ++i) maps[i] = resize_like(maps[i], maps[0], align_corners_);
    return {concat(maps)};
  }

  std::vector<int64_t> stage_channels() const override { return {15 * width_}; }
  int64_t in_channels() const override { return in_channels_; }

 private:
  struct Stage {
    const ConvBn* new_branch;
    std::vector<const Exchange*> modules;
  };

  int64_t in_channels_, width_;
  bool align_corners_;
  std::vector<const ConvBn*> stem_;
  std::vector<const ResidualBlock*> first_stage_;
  const ConvBn* first_branch_;
  std::vector<Stage> stages_;
};

Register<Backbone, HrNet> hrnet(const char* name, const char* summary, const Design& design) {
  using enum Option::Type;
  return {name, summary,
          with_backbone_options(
              {Option("align_corners", Boolean, "the corner mode of the backbone's own resizes").by_default(false),
               Option("padding_same", Boolean, "pad an even side only at its end when halving it").by_default(true),
               Option("has_se", Boolean, "only false works").optional(),
               Option("use_psa", Boolean, "only false works").optional()}),
          design};
}

const Register<Backbone, HrNet> kHrNets[] = {
    hrnet("HRNet_W18", "Keeps a branch at a quarter of the image's size throughout. It has one stage, of 270 channels.",
          {18}),
    hrnet("HRNet_W18_Small_V1", "The smallest HRNet, of width 16.", {16, 32, 2, 1, {1, 1, 1}}),
    hrnet("HRNet_W18_Small_V2", "HRNet_W18 with half the blocks.", {18, 64, 2, 2, {1, 3, 2}}),
    hrnet("HRNet_W30", "HRNet of width 30.", {30}),
    hrnet("HRNet_W32", "HRNet of width 32.", {32}),
    hrnet("HRNet_W40", "HRNet of width 40.", {40}),
    hrnet("HRNet_W44", "HRNet of width 44.", {44}),
    hrnet("HRNet_W48", "HRNet of width 48.", {48}),
    hrnet("HRNet_W60", "HRNet of width 60.", {60}),
    hrnet("HRNet_W64", "HRNet of width 64.", {64})};

}  // namespace
}  // namespace dyseg

// Zhang et al., "Lightweight and Progressively-Scalable Networks for Semantic Segmentation" (2022): plain stacks of
// 3 x 3 convolutions on several scales of the image, which add each other's maps.
#include <dyseg/framework/registry.h>
#include <dyseg/models/heads.h>
#include <dyseg/models/model.h>

namespace dyseg {
namespace {

class LpsNet : public ModelWithoutBackbone {
 public:
  static constexpr bool kRunsTuned = true;

  explicit LpsNet(const Options& options) : ModelWithoutBackbone(options), ratios_(options.numbers("scale_ratios")) {
    const std::vector<int64_t> depths = options.integers("depths");
    const std::vector<int64_t> widths = options.integers("channels");
    if (depths.size() != widths.size())
      options["channels"].fail("{} numbers for {} depths. Give one for each.", widths.size(), depths.size());
    std::erase(ratios_, 0);
    if (ratios_.empty()) options["scale_ratios"].fail("needs a number above 0");
    blocks_.resize(depths.size(), std::vector<Block>(ratios_.size()));
    for (size_t b = 0; b < depths.size(); ++b) {
      for (size_t path = 0; path < ratios_.size(); ++path) {
        for (int64_t i = 0; i < depths[b]; ++i) {
          const int64_t in = i > 0 ? widths[b] : b > 0 ? widths[b - 1] : in_channels();
          const Conv2dOptions plain{.kernel = 3, .stride = i == 0 && b + 1 < depths.size() ? 2 : 1, .bias = false};
          blocks_[b][path].push_back(&add<ConvBn>(fmt::format("nets.{}.{}.{}", path, b, i), in, widths[b], plain));
        }
      }
    }
    classifier_ = &noted(add<Conv2d>("head", widths.back() * std::ssize(ratios_), num_classes(), Conv2dOptions{}));
  }

  std::vector<Logits> operator()(const Tensor& image) const override {
    std::vector<Tensor> maps(ratios_.size());
    std::ranges::transform(ratios_, maps.begin(), [&](double ratio) { return scaled(image, ratio); });
    for (size_t b = 0; b < blocks_.size(); ++b) {
      if (b >= kFirstExchange) maps = exchanged(maps);
      for (size_t path = 0; path < maps.size(); ++path) maps[path] = through(blocks_[b][path], std::move(maps[path]));
    }
    return {{(*classifier_)(concat_resized(std::move(maps), true)), image, true}};
  }

 private:
  using Block = std::vector<const ConvBn*>;
  static constexpr size_t kFirstExchange = 3;

  static Tensor scaled(const Tensor& image, double ratio) {
    const auto side = [&](int axis) {
      return std::max<int64_t>(static_cast<int64_t>(ratio * static_cast<double>(image.size(axis))), 1);
    };
    return ratio == 1 ? image : resize(image, {side(2), side(3)}, true);
  }

  static std::vector<Tensor> exchanged(const std::vector<Tensor>& maps) {
    std::vector<Tensor> sums = maps;
    for (size_t path = 0; path < maps.size(); ++path) {
      for (size_t other = 0; other < maps.size(); ++other) {
        if (other != path) sums[path] = sums[path] + resize_like(maps[other], maps[path], true);
      }
    }
    return sums;
  }

  std::vector<double> ratios_;
  std::vector<std::vector<Block>> blocks_;  // By depth, and then by path.
  const Conv2d* classifier_;
};

using enum Option::Type;

const Register<SegmentationModel, LpsNet> kLpsNet(
    "LPSNet", "Plain convolutions on several scales of the image, for real time.",
    ModelWithoutBackbone::with_common_options(
        {Option("depths", Integers, "layers in each block").within(1, 256),
         Option("channels", Integers, "of each block").within(1, 65536),
         Option("scale_ratios", Numbers, "of the image on each path; 0 leaves a path out").within(0, 8)}));

}  // namespace
}  // namespace dyseg

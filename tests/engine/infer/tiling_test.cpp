#include <dyseg/data/images/sample.h>
#include <dyseg/data/planes/pixel_source.h>
#include <dyseg/engine/infer/tiles/tiling.h>
#include <dyseg/framework/registry.h>
#include <dyseg/ops/math.h>
#include <dyseg/ops/nn.h>
#include <dyseg/ops/shapes.h>

#include "support/function_model.h"
#include "support/images.h"

namespace dyseg::test {
namespace {

Model pspnet(const std::string& backbone, int output_stride, bool corners) {
  Model model(
      {yaml(fmt::format("{{type: PSPNet, num_classes: 3, pp_out_channels: 8, align_corners: {}, backbone: {{type: {}, "
                        "output_stride: {}, base_channels: 4}}}}",
                        corners, backbone, output_stride)),
       {},
       {},
       {}},
      Device::cpu());
  model.network->initialize(Device::cpu(), RandomKey(1));
  model.network->set_training(false);
  return model;
}

struct Tiled {
  Tiled(const Model& model, Size2 size, Size2 tile, const Stash& features = {}, std::optional<int64_t> most_halo = {}) {
    const NoGrad no_grad;
    const Tensor pixels = random_tensor({1, 3, size.height, size.width}, 1);
    // A slope across the image, so that no tile's averages are the image's.
    accumulate(pixels, resize_like(random_tensor({1, 3, 3, 3}, 2), pixels));
    const Field image{size, [&](const Box& box) {
                        largest_read = std::max(largest_read, box.size());
                        ++reads;
                        return cut(pixels, Box::of(size), box);
                      }};
    error = relative_error(
        tiled_logits({model, pixels.shape(), false}, image, {tile, features, {}, most_halo}).read(Box::of(size)),
        (*model.network)(pixels).front().full_size());
  }

  double error;
  Size2 largest_read;
  int reads = 0;
};

TilePasses passes_of(const Model& model) { return TilePasses({model, {1, 3, 200, 200}, true}); }

Tensor weight(const Shape& shape, const Tensor& x) { return random_tensor(shape, shape.count()).to(x.device()); }
Tensor convolved(const Tensor& x, int64_t kernel, const ConvOptions& options) {
  return conv2d(x, weight({3, x.size(1), kernel, kernel}, x), {}, options) / static_cast<float>(kernel);
}

TEST(ExactTiling, EqualsTheWholeImage) {
  const Size2 size(907, 853);
  for (const Model& model : {pspnet("ResNet50_vd", 8, false), pspnet("ResNet50", 16, true), pspnet("ResNet18", 8, true),
                             pspnet("ResNet18_vd, multi_grid: [1, 2]", 16, false)}) {
    const Tiled tiled(model, size, 304);
    EXPECT_LT(tiled.error, 1e-4);
    EXPECT_EQ(tiled.reads, 9) << "the features are kept for the second pass";
    EXPECT_LT(tiled.largest_read.area(), size.area());
    EXPECT_EQ(passes_of(model).count(), 2);
  }
}

TEST(ExactTiling, ShortPassesSaveMostOfTheHalo) {
  const Model model = pspnet("ResNet50_vd", 8, false);
  const Tiled tiled(model, {500, 470}, 128, {}, 64);
  EXPECT_LT(tiled.error, 1e-4);
  EXPECT_LE(std::max(tiled.largest_read.height, tiled.largest_read.width), 128 + 2 * 64);
  const TracedPass pass(model, {1, 3, 2000, 2000}, true);
  EXPECT_LT(2 * TilePasses(pass, 64).effort({5, 10}, true), TilePasses(pass).effort({5, 10}, true));
}

TEST(ExactTiling, HoldsForRandomSizesTilesAndStashes) {
  RandomStream random(RandomKey(5));
  for (int trial = 0; trial < 24; ++trial) {
    const Model model =
        pspnet(trial % 2 == 0 ? "ResNet18_vd" : "ResNet18, multi_grid: [2, 1]", 8 << trial % 3, random.chance(0.5));
    const TempDir dir;
    const Tiled tiled(model, {random.integer(1, 150), random.integer(1, 150)},
                      {random.integer(24, 90), random.integer(24, 90)},
                      {static_cast<Stash::Kind>(trial / 3 % 3), dir.path()});
    EXPECT_LT(tiled.error, 1e-4) << trial;
  }
}

/// Each takes and gives three channels. The second argument is an earlier result, at any size.
const std::vector<Tensor (*)(const Tensor&, const Tensor&)> kLayers{
    [](auto& x, auto&) { return convolved(x, 3, {.stride = 2, .padding = 1}); },
    [](auto& x, auto&) { return tanh(convolved(x, 3, {.padding = 3, .dilation = 2})); },
    [](auto& x, auto&) {
      return conv_transpose2d(x, weight({3, 3, 3, 3}, x), {}, {.stride = {2, 1}, .padding = 1});
    },
    [](auto& x, auto&) {
      return max_pool2d(avg_pool2d(x, {3, 1, 1}), {2, 2, 1, true});
    },
    [](auto& x, auto& skip) { return resize_like(x, skip, true) + skip; },
    [](auto& x, auto& skip) {
      return convolved(concat({resize_nearest(x, skip.plane()), skip}), 1, {});
    },
    [](auto& x, auto& skip) { return resize_bicubic(skip, x.plane()) - 2 * x; },
    [](auto& x, auto&) {
      return x * sigmoid(reshape(linear(reshape(mean(x, {2, 3}), {1, 3}), weight({3, 3}, x), {}), {1, 3, 1, 1}));
    },
    [](auto& x, auto& skip) {
      return x + resize(adaptive_avg_pool2d(skip, 3), x.plane()) - max(x, {2, 3});
    },
    [](auto& x, auto&) { return group_norm(x, 1, weight({3}, x), weight({3}, x)); },
    [](auto& x, auto&) { return flip(slice(pad(x, 3, 9, 2, 0.5F), 3, 1, x.size(3) + 8), 2); },
    [](auto& x, auto&) {
      return reshape(reshape(x, {3, 1, x.size(2), x.size(3)}) - mean(x), x.shape());
    }};

TEST(ExactTiling, HoldsForRandomNetworks) {
  RandomStream random(RandomKey(8));
  for (int trial = 0; trial < 90; ++trial) {
    std::vector<std::pair<int64_t, int64_t>> layers;
    layers.reserve(6);
    for (int64_t depth = 0; depth < 6; ++depth)
      layers.emplace_back(random.integer(0, std::ssize(kLayers) - 1), random.integer(0, depth));
    const Model model = FunctionModel::of([&](const Tensor& image) {
      Tensors results{image};
      for (const auto& [layer, skip] : layers) results.push_back(kLayers[layer](results.back(), results[skip]));
      return results.back();
    });
    const Tiled tiled(model, {random.integer(1, 90), random.integer(1, 90)},
                      {random.integer(9, 50), random.integer(9, 50)},
                      {trial % 2 == 0 ? Stash::Kind::Memory : Stash::Kind::Nowhere},
                      trial % 3 == 0 ? std::nullopt : std::optional(trial % 7));
    EXPECT_LT(tiled.error, 1e-4) << trial;
  }
}

const DescribedOp kWithoutReach({.name = "without_reach",
                                 .run = [](const Tensors& in, const Attributes&) { return in[0]; }});

TEST(ExactTiling, NamesTheOpThatRulesItOut) {
  const auto obstacle_to = [](const FunctionModel::Function& function) {
    return passes_of(FunctionModel::of(function)).obstacle();
  };
  EXPECT_EQ(obstacle_to(undescribed), "mystery has no description");
  EXPECT_EQ(obstacle_to([](auto& x) { return Op(kWithoutReach, {x}).record(x.clone()); }),
            "without_reach does not describe its reach");
  EXPECT_EQ(obstacle_to([](auto& x) { return softmax(x, 3); }), "softmax looks at the whole image at once");
  EXPECT_EQ(obstacle_to([](auto& x) { return to_plane(to_tokens(x), x.plane()); }),
            "view looks at the whole image at once");
  EXPECT_EQ(obstacle_to([](auto& x) { return x * weight({200}, x); }), "multiply looks at the whole image at once");
}

TEST(Tiles, CoverEachPixelOnce) {
  RandomStream random(RandomKey(6));
  for (int trial = 0; trial < 300; ++trial) {
    const Box whole{random.integer(0, 5), random.integer(0, 5), random.integer(1, 50), random.integer(1, 50)};
    const Size2 most(random.integer(1, 60), random.integer(1, 60));
    cv::Mat covered = cv::Mat::zeros(to_cv(whole.size()), CV_8U);
    for (const Box& tile : tiles_of(whole, most)) {
      ASSERT_TRUE(!tile.empty() && tile.height <= most.height && tile.width <= most.width);
      covered(to_cv(tile.relative_to(whole))) += 1;
    }
    ASSERT_EQ(cv::countNonZero(covered != 1), 0);
  }
}

TEST(PixelSource, GivesAnyBoxWhateverItsWindowAndDisk) {
  const TempDir dir;
  const cv::Mat image = random_pixels(90, 70, CV_8UC3);
  write_image(dir / "a.png", image);
  RandomStream random(RandomKey(7));
  for (const std::string& spill_dir : {std::string(), dir / "absent"}) {
    for (const size_t rows : {0, 20, 200}) {
      PixelSource source(dir / "a.png", {}, rows * 70 * 3, spill_dir);
      for (int trial = 0; trial < 30; ++trial) {
        const Box box =
            Box{random.integer(0, 89), random.integer(0, 69), random.integer(1, 60), random.integer(1, 60)} &
            Box::of({90, 70});
        ASSERT_EQ(samples_of(source.read(box)), samples_of(image(to_cv(box))));
      }
    }
  }
  EXPECT_FALSE(find_spill_folder("/dev/shm", 1)) << "tmpfs is memory";
  EXPECT_FALSE(find_spill_folder("", SIZE_MAX / 4));
}

}  // namespace

}  // namespace dyseg::test

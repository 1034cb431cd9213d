#include <dyseg/data/images/sample.h>
#include <dyseg/data/planes/pixel_source.h>
#include <dyseg/engine/infer/tiling.h>
#include <dyseg/framework/registry.h>

#include "support/images.h"
#include "support/support.h"

namespace dyseg::test {
namespace {

struct Case {
  int output_stride;
  bool corners;
  Size2 size, cells;
  const char* backbone = "ResNet18_vd";
};

class TiledModel {
 public:
  explicit TiledModel(const Case& c)
      : case_(c),
        image_(random_tensor({1, 3, c.size.height, c.size.width}, 1)),
        model_(build<SegmentationModel>(
            yaml(fmt::format("{{type: PSPNet, num_classes: 3, pp_out_channels: 8, align_corners: {}, backbone: {{type: "
                             "{}, output_stride: {}, base_channels: 4}}}}",
                             c.corners, c.backbone, c.output_stride)))) {
    // A slope across the image, so that no tile's averages are the image's.
    accumulate(image_, resize_like(random_tensor({1, 3, 3, 3}, 2), image_));
    model_->initialize(Device::cpu(), RandomKey(1));
    model_->set_training(false);
  }

  Tiling tiling() const { return model_->tiling().value_or(Tiling{}); }

  double error_of(const Tiling& tiling, const Stash& features = {}) {
    const NoGrad no_grad;
    const Field image{case_.size, [&](const Box& box) {
                        largest_read = std::max(largest_read, box.size());
                        ++reads;
                        return cut(image_, Box::of(case_.size), box);
                      }};
    return relative_error(tiled_logits(tiling, image, {case_.cells, features}).read(Box::of(case_.size)),
                          (*model_)(image_).front().full_size());
  }

  Size2 largest_read;
  int reads = 0;

 private:
  Case case_;
  Tensor image_;
  std::shared_ptr<SegmentationModel> model_;
};

TEST(ExactTiling, EqualsTheWholeImage) {
  for (const Case& c : {Case{8, false, {907, 853}, 38, "ResNet50_vd"}, Case{8, true, {853, 907}, 38, "ResNet50_vd"},
                        Case{16, false, {851, 909}, 19}, Case{16, true, {909, 851}, 19}}) {
    TiledModel model(c);
    EXPECT_LT(model.error_of(model.tiling()), 1e-4);
    EXPECT_GE(model.reads, 9);
    EXPECT_LT(model.largest_read.height, c.size.height);
    EXPECT_LT(model.largest_read.width, c.size.width);
  }
}

TEST(ExactTiling, AnyHaloThatIsTooSmallShows) {
  TiledModel model({16, false, {203, 181}, 4});
  EXPECT_LT(model.error_of(model.tiling()), 1e-5);
  Tiling headless = model.tiling();
  headless.head_reach = 0;
  EXPECT_GT(model.error_of(headless), 1e-4);
  Tiling shortened = model.tiling();
  --shortened.trunk.back().reach;
  EXPECT_GT(model.error_of(shortened), 1e-4);
  for (LocalStep& step : shortened.trunk) step.reach /= 2;
  EXPECT_GT(model.error_of(shortened), 1e-3);
}

TEST(ExactTiling, HoldsForRandomSizesTilesAndStashes) {
  RandomStream random(RandomKey(5));
  for (int trial = 0; trial < 24; ++trial) {
    const Case c{8 << trial % 3,
                 random.chance(0.5),
                 {random.integer(1, 150), random.integer(1, 150)},
                 {random.integer(3, 9), random.integer(3, 9)}};
    TiledModel model(c);
    const TempDir dir;
    EXPECT_LT(model.error_of(model.tiling(), {static_cast<Stash::Kind>(trial / 3 % 3), dir.path()}), 1e-4) << trial;
  }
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
      PixelSource source(dir / "a.png", 3, rows * 70 * 3, spill_dir);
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

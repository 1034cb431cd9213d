#include <algorithm>

#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/label_file.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/ops/ops.h>

#include "support/images.h"
#include "tools/program.h"

namespace dyseg::test {
namespace {

class Infer : public ProgramTest {
 protected:
  Infer() { succeed("train --config job.yml --iters 10 --save_interval 9"); }

  void add_image(const std::string& name) const { write_image(dir / name, random_pixels(33, 47, CV_8UC3)); }
  bool has_mask(const std::string& name) const { return exists("output/result/pseudo_color_prediction/" + name); }
};

TEST_F(Infer, NeedsOnlyAnImageAndItsOutputsAgree) {
  add_image("photo.png");
  EXPECT_THAT(succeed("infer photo.png --save_logits"), HasSubstr("output/iter_10/model.safetensors"));

  const Tensor logits = read_npy(dir / "output/result/logits/photo.npy");
  ASSERT_EQ(logits.shape(), (Shape{1, 6, 33, 47}));
  const std::string mask = dir / "output/result/pseudo_color_prediction/photo.png";
  const auto classes = argmax(logits).to_vector<int32_t>();
  EXPECT_EQ(samples_of(read_label(mask)), std::vector<double>(classes.begin(), classes.end()));
  const cv::Mat blend = 0.6 * read_image(dir / "photo.png") + 0.4 * read_image(mask);
  EXPECT_EQ(samples_of(read_image(dir / "output/result/added_prediction/photo.png")), samples_of(blend));
}

TEST_F(Infer, TakesFoldersAndListsAndGoesOnPastABadFile) {
  for (const char* name : {"in/a.jpg", "in/a.png", "in/sub folder/b.TIF", "in/z.bmp"}) add_image(name);
  dir.write("in/broken.png", "\x89PNG");
  EXPECT_THAT(expect_exit(2, "predict --image_path in"),
              AllOf(HasSubstr("Segmented 4 of 5"), HasSubstr("in/broken.png")));
  EXPECT_TRUE(has_mask("a.jpg.png") && has_mask("a.png.png") && has_mask("sub folder/b.png") && has_mask("z.png"));
  EXPECT_TRUE(exists("output/result/added_prediction/sub folder/b.TIF"));

  add_image("outside.png");
  dir.write("in/list.txt", "a.jpg label.png\n../outside.png\n");
  succeed("infer in/list.txt");
  EXPECT_TRUE(has_mask("a.png") && has_mask("outside.png"));
}

TEST_F(Infer, SlidingFlagsChangeTheResultOnlyWhenTheWindowIsSmaller) {
  add_image("a.png");
  succeed("infer a.png --save_logits --save_dir whole");
  succeed("infer a.png --save_logits --save_dir large --is_slide --crop_size 47 33 --stride 10 10");
  succeed("infer a.png --save_logits --save_dir small --is_slide --crop_size 33 47");
  EXPECT_TRUE(same_bytes("whole/logits/a.npy", "large/logits/a.npy"));
  EXPECT_FALSE(same_bytes("whole/logits/a.npy", "small/logits/a.npy"));
}

TEST_F(Infer, AGeoTiffsMaskKeepsItsPlace) {
  const std::vector<double> scale{0.5, 0.25, 0};
  const Georeference place{{33550, 3, {reinterpret_cast<const char*>(scale.data()), 24}},
                           {34735, 4, {"\1\0\1\0\0\0\0\0", 8}},
                           {34737, 8, {"WGS 84|", 8}}};
  RasterWriter writer(dir / "map.tif", {{47, 33}, CV_8UC3, {}, place});
  writer.write(random_pixels(33, 47, CV_8UC3));
  writer.finish();
  succeed("infer map.tif");
  const std::string masks = dir / "output/result/pseudo_color_prediction/";
  EXPECT_EQ(RasterReader(masks + "map.tif").stored().header.georeference, place);
  EXPECT_EQ(samples_of(read_label(masks + "map.tif")), samples_of(read_label(masks + "map.png")));
}

TEST_F(Infer, Refusals) {
  add_image("x/a.png");
  add_image("y/a.png");
  EXPECT_THAT(expect_exit(2, "infer x/a.png y/a.png"), HasSubstr("overwrite each other"));
  EXPECT_THAT(expect_exit(2, "infer none.png"), HasSubstr("none.png: there is no such image"));
  EXPECT_THAT(expect_exit(2, "infer x --model_path scenes"), HasSubstr("no model at or under 'scenes'"));
  EXPECT_THAT(expect_exit(2, "infer x --crop_size 8 8"), HasSubstr("without --is_slide"));
  EXPECT_THAT(expect_exit(2, "infer x --model_path output/iter_9/train_state.safetensors"),
              HasSubstr("expected a dyseg.model file"));
}

}  // namespace
}  // namespace dyseg::test

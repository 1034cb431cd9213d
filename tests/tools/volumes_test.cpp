// Volumes and stacks, from init to a result.
#include <filesystem>

#include <nlohmann/json.hpp>
#include <opencv2/imgproc.hpp>

#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/stacks/nifti_header.h>
#include <dyseg/engine/predictor.h>

#include "support/image_writers.h"
#include "support/images.h"
#include "tools/program.h"

namespace dyseg::test {
namespace {

using Slices = std::vector<cv::Mat>;

/// A cone that lies off the middle, in noise.
struct Organ {
  Organ(int depth, int seed) {
    for (int z = 0; z < depth; ++z) {
      cv::Mat& label = labels.emplace_back(cv::Mat::zeros(21, 27, CV_8U));
      cv::circle(label, {8 + seed % 5, 9 + z % 3}, 3 + z % 4, 1, cv::FILLED);
      label.convertTo(images.emplace_back(), CV_16U, 300 + 50 * seed);
      images.back() += random_pixels(21, 27, CV_16U, 200, 100 * seed + z);
    }
  }
  Slices images, labels;
};

Slices slices_in(const std::string& file) {
  Slices slices(open_stack(file)->count());
  for (int64_t z = 0; z < std::ssize(slices); ++z) {
    RasterReader reader(FilePart{file}.at_slice(z).name());
    slices[z] = reader.next(reader.size().height);
  }
  return slices;
}

std::vector<double> voxels_of(const Slices& slices) {
  cv::Mat all;
  cv::vconcat(slices, all);
  return samples_of(all);
}

class Volumes : public ProgramTest {
 protected:
  /// In nnU-Net's layout, with two modalities.
  void write_scans() const {
    dir.write("set/dataset.json", R"({"labels": {"background": 0, "organ": 1}})");
    for (int i = 0; i < 5; ++i) {
      const Organ organ(6, i);
      for (const char* modality : {"0000", "0001"})
        write_nifti_as(dir / fmt::format("set/imagesTr/case_{}_{}.nii.gz", i, modality), organ.images, {affine});
      write_nifti_as(dir / fmt::format("set/labelsTr/case_{}.nii.gz", i), organ.labels, {affine});
    }
  }

  cv::Matx34d affine{0.5, 0, 0, 10, 0, 0.5, 0, -20, 0, 0, 2, 30};
  const std::string masks = dir / "output/result/pseudo_color_prediction/";
};

TEST_F(Volumes, NnUNetsLayoutGoesFromInitToResultsThatFollowTheAnatomy) {
  write_scans();
  EXPECT_THAT(succeed("init set"), HasSubstr("4 pairs to train on and 1 to validate"));
  train_on_set("--iters 150 --batch_size 8");
  succeed("eval --config set/config.yml --shape_scores --csv scores.csv --json scores.json");
  const auto rows = read_table("scores.csv");
  ASSERT_EQ(rows.size(), 2);
  EXPECT_THAT(rows[1].at("image"), testing::EndsWith("_0000.nii.gz"));
  EXPECT_EQ(rows[1].at("class_name") + rows[1].at("unit"), "organmm");
  EXPECT_GT(std::stod(rows[1].at("dice")), 0.8);
  EXPECT_NEAR(nlohmann::json::parse(read_file(dir / "scores.json"))["class_hd95"][1], std::stod(rows[1].at("hd95")),
              1e-9);

  const Organ patient(6, 7);
  Slices turned;
  for (const cv::Mat& slice : patient.images) turned.insert(turned.begin(), cv::Mat(slice.t()) * 3);
  const cv::Matx34d other{0, 0.5, 0, 10, 0.5, 0, 0, -20, 0, 0, -2, 40};
  for (const char* modality : {"0000", "0001"}) {
    write_nifti_as(dir / fmt::format("new/a_{}.nii", modality), patient.images, {affine});
    write_nifti_as(dir / fmt::format("new/b_{}.nii", modality), turned, {other});
  }
  succeed("infer new --save_objects --min_area 50");
  EXPECT_EQ(NiftiHeader::parse(read_file(masks + "b.nii")).to_space, other);
  const std::vector<double> found = voxels_of(slices_in(masks + "a.nii"));
  EXPECT_EQ(found, voxels_of(slices_in(masks + "b.nii")));
  const double cubic_millimetres = 0.5 * cv::sum(voxels_of(patient.labels))[0];
  EXPECT_NEAR(std::stod(read_table("output/result/objects/a.csv").at(0).at("volume")), cubic_millimetres,
              cubic_millimetres / 4);
}

TEST_F(Volumes, AFileThatDoesNotFitItsCaseIsNamed) {
  write_scans();
  succeed("init set");
  write_nifti_as(dir / "set/labelsTr/case_1.nii.gz", Organ(5, 1).labels, {affine});
  EXPECT_THAT(expect_exit(2, "check --config set/config.yml"), HasSubstr("case_1.nii.gz has 5"));
  write_scans();
  affine(1, 1) = -0.5;
  write_nifti_as(dir / "set/labelsTr/case_2.nii.gz", Organ(6, 2).labels, {affine});
  write_nifti_as(dir / "set/imagesTr/case_3_0001.nii.gz", Organ(6, 3).images, {affine});
  std::filesystem::resize_file(dir / "set/imagesTr/case_4_0000.nii.gz", 3000);
  EXPECT_THAT(expect_exit(2, "check --config set/config.yml"),
              AllOf(HasSubstr("case_2.nii.gz, the label of"), HasSubstr("case_3_0001.nii.gz lie apart"),
                    HasSubstr("case_4_0000.nii.gz: its compressed data is truncated")));
}

TEST_F(Volumes, ALoneStackIsCutIntoRunsAndSegmentedWhole) {
  const Organ organ(15, 0);
  const TiffForm imagej{.description = "ImageJ=1.54f\nimages=15\nslices=15\nunit=micron\nspacing=1\n", .resolution = 2};
  write_tiff_pages(dir / "set/images/cells.tif", organ.images, imagej);
  write_tiff_pages(dir / "set/masks/cells.tif", organ.labels, imagej);
  succeed("init set");
  EXPECT_THAT(read_file(dir / "set/config.yml"), HasSubstr("neighbor_slices: 2"));
  EXPECT_THAT(read_file(dir / "set/train.txt"), HasSubstr("cells.tif#slice=0:10 "));
  EXPECT_THAT(read_file(dir / "set/val.txt"), HasSubstr("cells.tif#slice=12:15 "));
  train_on_set("--iters 30 --batch_size 4");
  succeed("infer set/images/cells.tif --save_areas");
  const Slices found = slices_in(masks + "cells.tif");
  EXPECT_EQ(voxels_of(found), voxels_of(Predictor(dir / "output").segment_stack(organ.images)));
  EXPECT_EQ(open_stack(masks + "cells.tif")->spacing.x, 0.5);
  const auto last = read_table("output/result/areas/cells.csv").at(29);
  EXPECT_GT(cv::countNonZero(found.at(14)), 0);
  EXPECT_EQ(std::stod(last.at("area")), cv::countNonZero(found.at(14)) / 4.0);
  EXPECT_EQ(last.at("slice") + last.at("unit"), "14um");
}

}  // namespace
}  // namespace dyseg::test

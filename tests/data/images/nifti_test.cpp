#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/stacks/nifti_header.h>

#include "support/image_writers.h"
#include "support/images.h"
#include "support/support.h"

namespace dyseg::test {
namespace {

const cv::Vec3i kExtents(5, 6, 7);  // To the right, forwards and upwards.
const cv::Vec3d kSteps(0.5, 0.75, 2);

int value_at(cv::Vec3i place) { return (place[2] * kExtents[1] + place[1]) * kExtents[0] + place[0]; }

/// One body, stored with its axes in a random order and direction.
struct StoredBody {
  explicit StoredBody(RandomStream& random) {
    std::vector<int> direction{0, 1, 2};
    random.shuffle(direction);
    cv::Matx<int, 3, 3> to_body;
    cv::Vec3i origin;
    for (int axis = 0; axis < 3; ++axis) {
      const bool is_flipped = random.chance(0.5);
      const int along = direction[axis];
      to_body(along, axis) = is_flipped ? -1 : 1;
      origin[along] = is_flipped ? kExtents[along] - 1 : 0;
      affine(along, axis) = to_body(along, axis) * kSteps[along];
      affine(along, 3) = origin[along] * kSteps[along];
    }
    for (int k = 0; k < kExtents[direction[2]]; ++k) {
      cv::Mat_<uint8_t> plane(kExtents[direction[1]], kExtents[direction[0]]);
      for (int j = 0; j < plane.rows; ++j) {
        for (int i = 0; i < plane.cols; ++i) plane(j, i) = value_at(origin + to_body * cv::Vec3i(i, j, k));
      }
      planes.push_back(plane);
    }
  }

  std::vector<cv::Mat> planes;
  cv::Matx34d affine;
};

cv::Mat slice_of(const std::string& file, int64_t index, SlicePlane plane = SlicePlane::Axial, int64_t bands = 0) {
  RasterReader reader(FilePart{.file = file, .plane = plane}.at_slice(index).name(), {bands});
  return reader.next(reader.size().height);
}

TEST(Nifti, SlicesFollowTheBodyHoweverItIsStored) {
  const TempDir dir;
  RandomStream random(RandomKey(3));
  for (int i = 0; i < 60; ++i) {
    StoredBody body(random);
    const auto depth = static_cast<int>(std::array{CV_8U, CV_16U, CV_16S, CV_32S, CV_32F, CV_64F}[i % 6]);
    for (cv::Mat& plane : body.planes) plane.convertTo(plane, depth);
    const std::string path = dir / fmt::format("{}.nii{}", i, random.chance(0.5) ? ".gz" : "");
    write_nifti_as(path, body.planes, {body.affine, 1, random.chance(0.5), random.chance(0.5)});
    const auto at = [&](SlicePlane plane) { return cv::Mat_<double>(slice_of(path, 3, plane))(1, 2); };
    ASSERT_EQ(at(SlicePlane::Axial), value_at({2, 4, 3})) << path;
    ASSERT_EQ(at(SlicePlane::Coronal), value_at({2, 3, 5})) << path;
    ASSERT_EQ(at(SlicePlane::Sagittal), value_at({3, 2, 5})) << path;
    const Spacing spacing = open_stack(path)->spacing;
    ASSERT_EQ(cv::Vec3d(spacing.x, spacing.y, spacing.z), kSteps);
  }
}

TEST(Nifti, AResultLiesAsItsInputDoesAndNamesNoPatient) {
  const TempDir dir;
  RandomStream random(RandomKey(4));
  for (int i = 0; i < 48; ++i) {
    const StoredBody body(random);
    const std::string input = dir / fmt::format("{}.nii", i);
    write_nifti_as(input, body.planes, {body.affine, 1, random.chance(0.5), random.chance(0.5)});
    const auto plane = static_cast<SlicePlane>(i % 3);
    const auto stack = open_stack(input, plane);
    RasterWriter copy(dir / "copy.nii", {slice_of(input, 0, plane).size()}, *stack);
    for (int64_t z = 0; z < stack->count(); ++z) copy.write(slice_of(input, z, plane));
    copy.finish();
    const std::string bytes = read_file(dir / "copy.nii");
    ASSERT_EQ(NiftiHeader::parse(bytes).to_space, body.affine);
    ASSERT_TRUE(read_file(input).ends_with(bytes.substr(NiftiHeader::parse(bytes).data_start))) << i;
    ASSERT_EQ(bytes.find("patient"), std::string::npos);
  }
}

TEST(Nifti, ScalesItsValuesAndTakesAFourthAxisAsTimeOrAsBands) {
  const TempDir dir;
  std::vector<cv::Mat> planes(6);
  for (int k = 0; k < 6; ++k) planes[k] = cv::Mat(1, 1, CV_16S, cv::Scalar(k));
  write_nifti_as(dir / "a.nii", planes, {.frames = 2, .slope = 2, .intercept = -10});
  EXPECT_THAT(samples_of(slice_of(dir / "a.nii", 4)), ElementsAre(-2));
  EXPECT_THAT(samples_of(slice_of(dir / "a.nii", 1, SlicePlane::Axial, 2)), ElementsAre(-8, -2));
  const ImageCoding coding{3, ValueRange(Value::numbers({-10, 245}), 3), {.neighbors = 1}};
  EXPECT_THAT(samples_of(read_image(dir / "a.nii#slice=3", coding)), ElementsAre(6, 6, 8));
}

TEST(Nifti, AVolumeIsStandardizedAsAWhole) {
  const TempDir dir;
  write_nifti_as(dir / "a.nii", {cv::Mat(1, 1, CV_32F, cv::Scalar(1e6)), cv::Mat(1, 1, CV_32F, cv::Scalar(1e6 + 4))});
  const ImageCoding coding{1, ValueRange(Value::numbers({-1, 1}), 1), {.standardizes = true}};
  EXPECT_THAT(samples_of(read_image(dir / "a.nii#slice=0", coding)), ElementsAre(0));
  EXPECT_THAT(samples_of(read_image(dir / "a.nii#slice=1", coding)), ElementsAre(255));
}

TEST(Nifti, ADamagedFileIsReadOrNamed) {
  const TempDir dir;
  RandomStream random(RandomKey(5));
  int refused = 0;
  for (const char* name : {"a.nii", "a.nii.gz"}) {
    write_nifti_as(dir / name, StoredBody(random).planes);
    const std::string sound = read_file(dir / name);
    for (int i = 0; i < 300; ++i) {
      const std::string path = dir.write(std::to_string(i) + name, damaged(sound, random));
      const std::string message = input_error([&] { slice_of(path, 0); });
      refused += message.starts_with(path) ? 1 : 0;
      ASSERT_TRUE(message.starts_with(path) || message == "(nothing was thrown)") << message;
    }
  }
  EXPECT_GT(refused, 250);
}

TEST(Nifti, AHeaderThatClaimsTooMuchIsRefusedAtOnce) {
  const TempDir dir;
  write_nifti_as(dir / "a.nii", {cv::Mat::zeros(2, 2, CV_8U)});
  for (const auto& [side, message] : {std::pair<int16_t, const char*>(30000, "the limit is"), {3000, "cannot hold"}}) {
    const std::array<int16_t, 3> sizes{side, side, side};
    const std::string path = dir.write(
        fmt::format("{}.nii", side),
        read_file(dir / "a.nii").replace(42, sizeof sizes, reinterpret_cast<const char*>(sizes.data()), sizeof sizes));
    EXPECT_THAT(input_error([&] { open_stack(path); }), HasSubstr(message));
  }
}

}  // namespace
}  // namespace dyseg::test

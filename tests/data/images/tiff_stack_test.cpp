#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/stacks/tiff_axes.h>

#include "support/image_writers.h"
#include "support/images.h"
#include "support/support.h"

namespace dyseg::test {
namespace {

/// Random sizes of the axes, in a random dialect and order. Each page holds its own place.
struct Hyperstack {
  explicit Hyperstack(RandomStream& random) {
    const int64_t dialect = random.integer(0, 2);
    std::vector<char> order{'C', 'Z', 'T'};
    if (dialect != 0) random.shuffle(order);
    for (const char axis : order) sizes[axis] = random.integer(axis == 'Z' ? 2 : 1, 3);
    for (int64_t page = 0; page < sizes['C'] * sizes['Z'] * sizes['T']; ++page) {
      std::map<char, int64_t> at;
      for (int64_t rest = page; const char axis : order)
        at[axis] = std::exchange(rest, rest / sizes[axis]) % sizes[axis];
      pages.emplace_back(1, 2, CV_8U, cv::Scalar(value_at(at['C'], at['Z'], at['T'])));
    }
    const std::array descriptions{
        fmt::format("ImageJ=1.54f\nimages={}\nchannels={}\nslices={}\nframes={}\nunit=micron\nspacing=3\n",
                    pages.size(), sizes['C'], sizes['Z'], sizes['T']),
        fmt::format(
            R"(<?xml version="1.0"?><OME><Image><Pixels DimensionOrder="XY{}{}{}" SizeC="{}" SizeZ="{}" SizeT="{}" )"
            R"(PhysicalSizeX="0.25" PhysicalSizeY="0.25" PhysicalSizeZ="3000" PhysicalSizeZUnit="nm">)"
            "<TiffData/></Pixels></Image></OME>",
            order[0], order[1], order[2], sizes['C'], sizes['Z'], sizes['T']),
        fmt::format(R"({{"shape": [{}, {}, {}, 1, 2], "axes": "{}{}{}YX"}})", sizes[order[2]], sizes[order[1]],
                    sizes[order[0]], order[2], order[1], order[0])};
    description = descriptions[dialect];
    has_spacing = dialect != 2;
  }
  static double value_at(int64_t channel, int64_t z, int64_t t) {
    return static_cast<double>(100 * channel + 10 * z + t);
  }

  std::map<char, int64_t> sizes;
  std::vector<cv::Mat> pages;
  std::string description;
  bool has_spacing;
};

cv::Mat slice_of(const std::string& file, int64_t index) {
  return RasterReader(FilePart{file}.at_slice(index).name()).next(1);
}

TEST(TiffStacks, MetadataTellsChannelsDepthAndTimeApartAndAResultKeepsThem) {
  const TempDir dir;
  RandomStream random(RandomKey(6));
  for (int i = 0; i < 90; ++i) {
    Hyperstack own(random);
    SCOPED_TRACE(own.description);
    const std::string input = dir / fmt::format("{}.tif", i);
    const std::string result = dir / fmt::format("{}_result.tif", i);
    write_tiff_pages(input, own.pages, {.description = own.description, .resolution = 4});
    const auto stack = open_stack(input, SlicePlane::Axial, 3);
    RasterWriter writer(result, {{2, 1}}, *stack);
    for (int64_t index = 0; index < stack->count(); ++index) {
      const cv::Mat slice = slice_of(input, index);
      ASSERT_EQ(slice.channels(), own.sizes['C']);
      for (int c = 0; c < slice.channels(); ++c)
        ASSERT_EQ(slice.data[c], Hyperstack::value_at(c, index % own.sizes['Z'], index / own.sizes['Z']));
      writer.write(cv::Mat(1, 2, CV_8U, cv::Scalar(static_cast<double>(index))));
    }
    writer.finish();
    for (const auto& file : {stack, open_stack(result)}) {
      ASSERT_EQ(std::pair(file->depth, file->frames), std::pair(own.sizes['Z'], own.sizes['T']));
      ASSERT_EQ(file->spacing.unit, own.has_spacing ? "um" : "pixels");
      ASSERT_NEAR(file->spacing.z / file->spacing.x, own.has_spacing ? 12 : 1, 1e-9);
    }
    for (int64_t index = 0; index < stack->count(); ++index) ASSERT_EQ(slice_of(result, index).data[0], index);
  }
}

TEST(TiffStacks, ADamagedDescriptionIsRefusedOrNamesEachPageOnce) {
  RandomStream random(RandomKey(7));
  int refused = 0;
  for (int i = 0; i < 3000; ++i) {
    const std::string text = damaged(Hyperstack(random).description, random, "0129-\"=\n<>CZT, ");
    try {
      const TiffAxes axes = TiffAxes::parse(text, 1);
      std::set<int64_t> pages;
      for (int64_t plane = 0; plane < axes.planes(); ++plane)
        pages.insert(axes.page_of(plane / axes.channels, plane % axes.channels));
      ASSERT_EQ(std::ssize(pages), axes.planes()) << text;
      ASSERT_LT(*pages.rbegin(), axes.planes()) << text;
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 300);
  EXPECT_THAT(message_of([] { TiffAxes::parse("ImageJ=1\nslices=2000\nframes=2000", 1); }), HasSubstr("the limit is"));
}

TEST(TiffStacks, AMissingPageOrASecondSeriesIsNamed) {
  const TempDir dir;
  const std::vector pages(3, cv::Mat(1, 2, CV_8U, cv::Scalar(1)));
  write_tiff_pages(dir / "short.tif", pages, {.description = "ImageJ=1\nimages=4\nslices=4\n"});
  EXPECT_THAT(input_error([&] { open_stack(dir / "short.tif"); }),
              AllOf(HasSubstr("short.tif"), HasSubstr("truncated")));
  const std::string image = R"(<Image><Pixels DimensionOrder="XYZCT" SizeC="1" SizeZ="2" SizeT="1"/></Image>)";
  write_tiff_pages(dir / "two.tif", pages, {.description = "<OME>" + image + image + "</OME>"});
  EXPECT_THAT(input_error([&] { open_stack(dir / "two.tif"); }), HasSubstr("several series"));
}

}  // namespace
}  // namespace dyseg::test

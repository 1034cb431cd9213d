#include <array>
#include <atomic>

#include <sys/mman.h>
#include <unistd.h>

#include <dyseg/data/images/cache/file_facts.h>
#include <dyseg/data/images/geo/gdal.h>
#include <dyseg/framework/scopes.h>

namespace dyseg {
namespace {

using gdal::Calls;
using gdal::Handle;

/// GDAL knows how to say a place in GeoTIFF's tags, so it writes one pixel there, and that file is read.
Georeference georeference_of(Handle dataset) {
  static std::atomic<int64_t> files = 0;
  std::array<double, 6> transform{};
  if (DYSEG_GDAL(GDALGetGeoTransform)(dataset, transform.data()) != 0) return {};
  const std::string name = fmt::format("/vsimem/dyseg_{}.tif", files++);
  gdal::Owned pixel(
      DYSEG_GDAL(GDALCreate)(DYSEG_GDAL(GDALGetDriverByName)("GTiff"), name.c_str(), 1, 1, 1, gdal::kByte, nullptr),
      DYSEG_GDAL(GDALClose));
  Calls::check(pixel != nullptr);
  DYSEG_GDAL(GDALSetGeoTransform)(pixel.get(), transform.data());
  DYSEG_GDAL(GDALSetSpatialRef)(pixel.get(), DYSEG_GDAL(GDALGetSpatialRef)(dataset));
  pixel.reset();
  uint64_t count = 0;
  const gdal::Owned bytes(DYSEG_GDAL(VSIGetMemFileBuffer)(name.c_str(), &count, 1), DYSEG_GDAL(VSIFree));
  const int copy = memfd_create("georeference", MFD_CLOEXEC);
  const AtScopeEnd closes([&] { close(copy); });
  Calls::check(bytes != nullptr && write(copy, bytes.get(), count) == static_cast<ssize_t>(count));
  return open_tiff(fmt::format("/proc/self/fd/{}", copy))->header.georeference;
}

Palette palette_of(Handle band) {
  Handle table = DYSEG_GDAL(GDALGetRasterColorTable)(band);
  Palette palette(table == nullptr ? 0 : DYSEG_GDAL(GDALGetColorEntryCount)(table));
  for (size_t i = 0; i < palette.size(); ++i) {
    const gdal::ColorEntry entry = *DYSEG_GDAL(GDALGetColorEntry)(table, static_cast<int>(i));
    palette[i] = {static_cast<uint8_t>(entry.red), static_cast<uint8_t>(entry.green), static_cast<uint8_t>(entry.blue)};
  }
  return palette;
}

class GdalRaster : public Decoder {
 public:
  explicit GdalRaster(const std::string& path)
      : dataset_(gdal::open(path, gdal::kRaster, {"JP2OpenJPEG", "JP2KAK", "JP2ECW", "VRT"})) {
    static FileFacts<Georeference> places(256);
    header.size = {DYSEG_GDAL(GDALGetRasterXSize)(dataset_.get()), DYSEG_GDAL(GDALGetRasterYSize)(dataset_.get())};
    check_image_size(header.size.width, header.size.height, 0, 0, 1);
    describe_bands();
    header.georeference = places.get(path, "", [&] { return georeference_of(dataset_.get()); });
    window_ = {{0, 0}, header.size};
    // A VRT's sources are mostly tiled. JPEG 2000 is too slow to decode for every crop.
    seeks = InputFile(path).head(352).find("<VRTDataset") != std::string::npos;
    cv::Size block;
    DYSEG_GDAL(GDALGetBlockSize)(DYSEG_GDAL(GDALGetRasterBand)(dataset_.get(), 1), &block.width, &block.height);
    block_rows_ = std::clamp(block.height, 256, 4096);
    constexpr size_t kCodecBytes = 16;  // For each sample of a block, in each thread that decodes one.
    working_bytes =
        size_t{1} * std::min(block_rows_, header.size.height) * header.size.width * CV_ELEM_SIZE(header.type) +
        kCodecBytes * block.width * block.height * CV_MAT_CN(header.type);
  }

  void narrow_to(const cv::Rect& window) override { window_ = window; }

  void read(cv::Mat& rows) override {
    for (int y = 0; y < rows.rows; ++y) {
      if (next_in_blocks_ == blocks_.rows) read_row_of_blocks();
      blocks_.row(next_in_blocks_++).copyTo(rows.row(y));
    }
  }

 private:
  void describe_bands() {
    const int count = DYSEG_GDAL(GDALGetRasterCount)(dataset_.get());
    if (count < 1 || count > CV_CN_MAX) throw Error("it has {} bands; the limits are 1 and {}", count, CV_CN_MAX);
    for (int number = 1; number <= count; ++number) {
      Handle band = DYSEG_GDAL(GDALGetRasterBand)(dataset_.get(), number);
      const int type = DYSEG_GDAL(GDALGetRasterDataType)(band);
      if (DYSEG_GDAL(GDALDataTypeIsComplex)(type) != 0)
        throw Error("its samples are complex. Convert them to magnitudes");
      type_ = std::max<int>(type_, type == gdal::kByte || type == gdal::kUInt16 ? type : gdal::kFloat32);
      int has_no_data = 0;
      const double no_data = DYSEG_GDAL(GDALGetRasterNoDataValue)(band, &has_no_data);
      if (has_no_data != 0 && std::isfinite(no_data)) header.no_data.push_back(no_data);
      if (count == 1 && type != gdal::kFloat32) header.palette = palette_of(band);
      if (number == count && count > 1 && DYSEG_GDAL(GDALGetRasterColorInterpretation)(band) == gdal::kAlphaBand)
        alpha = Alpha::Claimed;
    }
    if (std::ssize(header.no_data) != count) header.no_data.resize(std::min<size_t>(header.no_data.size(), 1));
    header.type = CV_MAKETYPE(type_ == gdal::kByte ? CV_8U : type_ == gdal::kUInt16 ? CV_16U : CV_32F, count);
    if (type_ == gdal::kFloat32) header.palette.clear();
  }

  void read_row_of_blocks() {
    const Calls calls;
    blocks_.create(std::min(block_rows_ - window_.y % block_rows_, window_.height), window_.width, header.type);
    const int status = DYSEG_GDAL(GDALDatasetRasterIOEx)(
        dataset_.get(), gdal::kRead, window_.x, window_.y, blocks_.cols, blocks_.rows, blocks_.data, blocks_.cols,
        blocks_.rows, type_, blocks_.channels(), nullptr, static_cast<int64_t>(blocks_.elemSize()),
        static_cast<int64_t>(blocks_.step[0]), static_cast<int64_t>(blocks_.elemSize1()), nullptr);
    Calls::check(status == 0 && !Calls::has_failed());  // A VRT that lacks a source may only say so.
    window_.y += blocks_.rows;
    window_.height -= blocks_.rows;
    next_in_blocks_ = 0;
  }

  gdal::Owned dataset_;
  int type_ = gdal::kByte, block_rows_ = 0, next_in_blocks_ = 0;
  cv::Rect window_;  // What is left to read.
  cv::Mat blocks_;
};

}  // namespace

std::unique_ptr<Decoder> open_with_gdal(const std::string& path) {
  const Calls calls;
  return std::make_unique<GdalRaster>(path);
}

}  // namespace dyseg

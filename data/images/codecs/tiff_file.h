#pragma once

#include <algorithm>
#include <array>
#include <cstdio>

#include <tiffio.h>

#include <dyseg/data/images/codecs/codecs.h>

namespace dyseg {

/// An open file that keeps libtiff's last message instead of printing it.
class TiffFile {
 public:
  TiffFile(const std::string& path, const char* mode) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                               TIFFOpenOptionsFree);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep_message, &error_);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), keep_message, &warning_);
    tiff_.reset(TIFFOpenExt(path.c_str(), mode, options.get()));
    check(tiff_ != nullptr);
  }

  TIFF* get() const { return tiff_.get(); }
  void check(bool succeeded) const {
    if (!succeeded) throw Error("bad or truncated TIFF data: {}", error_.data());
  }
  template <class T>
  T field(uint32_t tag) const {
    T value{};
    TIFFGetFieldDefaulted(get(), tag, &value);
    return value;
  }

 private:
  using Message = std::array<char, 256>;
  static int keep_message(TIFF* /*tiff*/, void* message, const char* /*module*/, const char* format,
                          va_list arguments) {
    std::vsnprintf(static_cast<Message*>(message)->data(), sizeof(Message), format, arguments);
    return 1;
  }

  Message error_{}, warning_{};
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

/// Strips are read as tiles that are as wide as the image.
struct TiffLayout {
  explicit TiffLayout(const TiffFile& file)
      : width(file.field<uint32_t>(TIFFTAG_IMAGEWIDTH)),
        height(file.field<uint32_t>(TIFFTAG_IMAGELENGTH)),
        bits(file.field<uint16_t>(TIFFTAG_BITSPERSAMPLE)),
        format(file.field<uint16_t>(TIFFTAG_SAMPLEFORMAT)),
        bands(file.field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL)),
        planes(file.field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? bands : 1),
        tiled(TIFFIsTiled(file.get()) != 0),
        block_width(tiled ? file.field<uint32_t>(TIFFTAG_TILEWIDTH) : width),
        block_height(tiled ? file.field<uint32_t>(TIFFTAG_TILELENGTH)
                           : std::min(file.field<uint32_t>(TIFFTAG_ROWSPERSTRIP), height)) {}

  bool is_unsigned() const { return format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_VOID; }
  int depth() const { return !is_unsigned() || bits > 16 ? CV_32F : bits > 8 ? CV_16U : CV_8U; }

  uint32_t width, height;
  int bits, format, bands, planes;
  bool tiled;
  uint32_t block_width, block_height;
};

/// Copies `count` samples into the layout's depth, putting them `step` samples apart.
using TiffUnpacker = void (*)(const uint8_t* packed, int bits, size_t count, uint8_t* out, size_t step);
/// Throws Error if there is none.
TiffUnpacker unpacker_for(const TiffLayout& layout);

/// The file's current page.
std::unique_ptr<Decoder> open_tiff_page(std::unique_ptr<TiffFile> file, uint64_t file_bytes);

std::unique_ptr<Decoder> open_tiff_page_at(const std::string& path, uint64_t offset);

/// Where a file's pages are described, but for smaller copies of them.
struct TiffPages {
  /// Goes on from the file's current page to its last.
  static TiffPages of(const TiffFile& file);

  std::vector<uint64_t> offsets;
  std::optional<uint64_t> mask_offset;
  bool are_alike = true;
};

std::unique_ptr<Decoder> pages_as_bands(std::vector<std::unique_ptr<Decoder>> pages);
std::unique_ptr<Decoder> with_mask_page(std::unique_ptr<Decoder> image, const std::string& path,
                                        const TiffPages& pages);

struct TiffStackTags {
  int64_t pages = 1;
  std::string description = {};
  float x_resolution = 0, y_resolution = 0;
  uint16_t resolution_unit = RESUNIT_NONE;
};
std::unique_ptr<Encoder> start_tiff_stack(OutputFile& file, const RasterHeader& header, const TiffStackTags& tags);

/// GDAL's, in text.
constexpr uint32_t kNoDataTag = 42113;
/// GeoTIFF's tags: pixel scale, tie points, transformation, and the three of its keys.
constexpr std::array<std::pair<uint32_t, TIFFDataType>, 6> kGeoTags{{{33550, TIFF_DOUBLE},
                                                                     {33922, TIFF_DOUBLE},
                                                                     {34264, TIFF_DOUBLE},
                                                                     {34735, TIFF_SHORT},
                                                                     {34736, TIFF_DOUBLE},
                                                                     {34737, TIFF_ASCII}}};

}  // namespace dyseg

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <memory>
#include <vector>

#include <tiffio.h>

#include <dyseg/data/codecs/codecs.h>

namespace dyseg {
namespace {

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
        bands(file.field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL)),
        planes(file.field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? bands : 1),
        tiled(TIFFIsTiled(file.get()) != 0),
        block_width(tiled ? file.field<uint32_t>(TIFFTAG_TILEWIDTH) : width),
        block_height(tiled ? file.field<uint32_t>(TIFFTAG_TILELENGTH)
                           : std::min(file.field<uint32_t>(TIFFTAG_ROWSPERSTRIP), height)) {}

  uint32_t width, height;
  int bits, bands, planes;
  bool tiled;
  uint32_t block_width, block_height;
};

void check_supported(const TiffFile& file, const TiffLayout& layout, bool converts_ycbcr) {
  check_image_size(layout.width, layout.height);
  check_image_size(layout.block_width, layout.block_height);
  if (file.field<uint16_t>(TIFFTAG_SAMPLEFORMAT) != SAMPLEFORMAT_UINT || layout.bits == 0 || 16 % layout.bits != 0) {
    throw Error("its {}-bit samples are not unsigned integers of 1, 2, 4, 8 or 16 bits. Convert it.", layout.bits);
  }
  const auto photometric = file.field<uint16_t>(TIFFTAG_PHOTOMETRIC);
  if (photometric > PHOTOMETRIC_PALETTE && !converts_ycbcr)
    throw Error("its colour model is not grey, palette or RGB. Convert it.");
  uint16_t extra_count = 0;
  uint16_t* extras = nullptr;
  TIFFGetFieldDefaulted(file.get(), TIFFTAG_EXTRASAMPLES, &extra_count, &extras);
  const bool has_alpha = extra_count > 0 && extras[extra_count - 1] != EXTRASAMPLE_UNSPECIFIED;
  const int color_bands = layout.bands - (has_alpha ? 1 : 0);
  const bool indexed = photometric == PHOTOMETRIC_PALETTE || photometric == PHOTOMETRIC_MINISWHITE || layout.bits < 8;
  if ((color_bands != 1 && color_bands != 3) || (indexed && (layout.bands != 1 || layout.bits > 8))) {
    throw Error("it has {} bands of {} bits; dyseg reads 1 or 3, and drops none but alpha", layout.bands, layout.bits);
  }
}

Palette palette_of(const TiffFile& file, const TiffLayout& layout) {
  const auto photometric = file.field<uint16_t>(TIFFTAG_PHOTOMETRIC);
  if (photometric == PHOTOMETRIC_MINISWHITE) return grey_ramp(layout.bits, true);
  if (photometric != PHOTOMETRIC_PALETTE) return layout.bits < 8 ? grey_ramp(layout.bits) : Palette();
  std::array<uint16_t*, 3> tables{};
  file.check(TIFFGetField(file.get(), TIFFTAG_COLORMAP, tables.data(), &tables[1], &tables[2]) == 1);
  Palette palette(size_t{1} << layout.bits);
  for (size_t i = 0; i < palette.size(); ++i) {
    for (int c = 0; c < 3; ++c) palette[i][c] = static_cast<uint8_t>(tables[c][i] >> 8);
  }
  return palette;
}

/// Copies `count` samples, putting them `step` samples apart.
void unpack_row(const uint8_t* packed, int bits, size_t count, uint8_t* out, size_t step) {
  if (bits >= 8 && step == 1) {
    std::memcpy(out, packed, count * bits / 8);
    return;
  }
  for (size_t i = 0; i < count; ++i) {
    if (bits == 16) {
      std::memcpy(out + 2 * i * step, packed + 2 * i, 2);
    } else {
      out[i * step] = (packed[i * bits / 8] >> (8 - bits - i * bits % 8)) & ((1 << bits) - 1);
    }
  }
}

void read_block(const TiffFile& file, const TiffLayout& layout, uint32_t left, uint32_t top, uint16_t plane,
                cv::Mat& pixels) {
  TIFF* tiff = file.get();
  const tmsize_t row_bytes = layout.tiled ? TIFFTileRowSize(tiff) : TIFFScanlineSize(tiff);
  const uint32_t rows = std::min(layout.block_height, layout.height - top);
  std::vector<uint8_t> block(row_bytes * layout.block_height);
  const tmsize_t decoded =
      layout.tiled
          ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, plane), block.data(), std::ssize(block))
          : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), block.data(), std::ssize(block));
  file.check(row_bytes > 0 && decoded >= row_bytes * rows);
  const size_t samples = size_t{std::min(layout.block_width, layout.width - left)} * layout.bands / layout.planes;
  for (uint32_t y = 0; y < rows; ++y) {
    uint8_t* out = pixels.ptr(static_cast<int>(top + y), static_cast<int>(left)) + plane * pixels.elemSize1();
    unpack_row(block.data() + y * row_bytes, layout.bits, samples, out, layout.planes);
  }
}

}  // namespace

Raster decode_tiff(const std::string& path) {
  const TiffFile file(path, "rm");  // Not mapped: a file that shrinks meanwhile would raise SIGBUS.
  const bool converts_ycbcr = file.field<uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_JPEG &&
                              file.field<uint16_t>(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_YCBCR;
  if (converts_ycbcr) TIFFSetField(file.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
  const TiffLayout layout(file);
  check_supported(file, layout, converts_ycbcr);

  Raster raster{cv::Mat(static_cast<int>(layout.height), static_cast<int>(layout.width),
                        CV_MAKETYPE(layout.bits == 16 ? CV_16U : CV_8U, layout.bands)),
                palette_of(file, layout)};
  for (int plane = 0; plane < layout.planes; ++plane) {
    for (uint32_t top = 0; top < layout.height; top += layout.block_height) {
      for (uint32_t left = 0; left < layout.width; left += layout.block_width) {
        read_block(file, layout, left, top, static_cast<uint16_t>(plane), raster.pixels);
      }
    }
  }
  return raster;
}

void write_tiff(const std::string& path, const cv::Mat& rgb) {
  const TiffFile file(path, "w");
  TIFF* tiff = file.get();
  TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, rgb.cols);
  TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, rgb.rows);
  TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, 3);
  TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8);
  TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_RGB);
  TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
  TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_LZW);
  TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, TIFFDefaultStripSize(tiff, 0));
  for (int y = 0; y < rgb.rows; ++y) file.check(TIFFWriteScanline(tiff, const_cast<uint8_t*>(rgb.ptr(y)), y, 0) == 1);
  file.check(TIFFFlush(tiff) == 1);
}

}  // namespace dyseg

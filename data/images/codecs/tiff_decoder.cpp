#include <algorithm>
#include <cstring>

#include <dyseg/data/images/codecs/tiff_file.h>

namespace dyseg {
namespace {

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
  constexpr int kMostBands = 512;
  if (file.field<uint16_t>(TIFFTAG_SAMPLEFORMAT) != SAMPLEFORMAT_UINT || layout.bits == 0 || 16 % layout.bits != 0) {
    throw Error("its {}-bit samples are not unsigned integers of 1, 2, 4, 8 or 16 bits. Convert it", layout.bits);
  }
  const auto photometric = file.field<uint16_t>(TIFFTAG_PHOTOMETRIC);
  if (photometric > PHOTOMETRIC_PALETTE && !converts_ycbcr)
    throw Error("its colour model is not grey, palette or RGB. Convert it");
  const bool indexed = photometric == PHOTOMETRIC_PALETTE || photometric == PHOTOMETRIC_MINISWHITE || layout.bits < 8;
  if (layout.bands < 1 || layout.bands > kMostBands || (indexed && (layout.bands != 1 || layout.bits > 8))) {
    throw Error("it has {} bands of {} bits; the limit is {}, or one of up to 8 bits with a palette", layout.bands,
                layout.bits, kMostBands);
  }
}

/// Returns the bytes of the largest compressed block.
uint64_t check_size(const TiffFile& file, const TiffLayout& layout, uint64_t file_bytes) {
  const auto compression = file.field<uint16_t>(TIFFTAG_COMPRESSION);
  const int64_t ratio = compression == COMPRESSION_NONE ? 1 : compression == COMPRESSION_ZSTD ? 40'000 : 8000;
  const int64_t bits = int64_t{layout.bits} * layout.bands;
  check_image_size(layout.width, layout.height, bits, file_bytes, ratio);
  check_image_size(layout.block_width, layout.block_height, bits / layout.planes, file_bytes, ratio);
  uint64_t largest = 0;
  for (uint32_t i = 0; i < (layout.tiled ? TIFFNumberOfTiles(file.get()) : TIFFNumberOfStrips(file.get())); ++i) {
    const uint64_t bytes = TIFFGetStrileByteCount(file.get(), i);
    if (bytes == 0 || bytes > file_bytes || TIFFGetStrileOffset(file.get(), i) > file_bytes - bytes) {
      throw Error("the TIFF file is truncated, or sparse: block {} is not in it", i);
    }
    largest = std::max(largest, bytes);
  }
  return largest;
}

Georeference georeference_of(const TiffFile& file) {
  Georeference tags;
  for (const auto& [tag, type] : kGeoTags) {
    // libtiff makes up a field of this form for each tag that it does not know.
    const TIFFField* field = TIFFFindField(file.get(), tag, type);
    if (field == nullptr || TIFFFieldReadCount(field) != TIFF_VARIABLE2 || TIFFFieldPassCount(field) == 0) continue;
    uint32_t count = 0;
    const char* values = nullptr;
    if (TIFFGetField(file.get(), tag, &count, &values) != 1 || values == nullptr) continue;
    tags.push_back({tag, count, std::string(values, size_t{count} * TIFFDataWidth(type))});
  }
  return tags;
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

bool decodes_ycbcr_to_rgb(const TiffFile& file) {
  return file.field<uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_JPEG &&
         file.field<uint16_t>(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_YCBCR &&
         TIFFSetField(file.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB) == 1;
}

class TiffDecoder : public Decoder {
 public:
  // Not mapped: a file that shrinks meanwhile would raise SIGBUS, and its pages would count as resident.
  explicit TiffDecoder(const std::string& path) : file_(path, "rm"), layout_(file_) {
    check_supported(file_, layout_, decodes_ycbcr_to_rgb(file_));
    const uint64_t largest_block = check_size(file_, layout_, InputFile(path).size());
    header = {{static_cast<int>(layout_.width), static_cast<int>(layout_.height)},
              CV_MAKETYPE(layout_.bits == 16 ? CV_16U : CV_8U, layout_.bands),
              palette_of(file_, layout_),
              georeference_of(file_)};
    uint16_t extra_count = 0;
    uint16_t* extras = nullptr;
    TIFFGetFieldDefaulted(file_.get(), TIFFTAG_EXTRASAMPLES, &extra_count, &extras);
    if (extra_count > 0 && layout_.bands > 1 && extras[extra_count - 1] != EXTRASAMPLE_UNSPECIFIED)
      alpha = Alpha::Claimed;
    orientation = std::clamp<int>(file_.field<uint16_t>(TIFFTAG_ORIENTATION), 1, 8);
    const auto compression = file_.field<uint16_t>(TIFFTAG_COMPRESSION);
    lossy = compression == COMPRESSION_JPEG || compression == COMPRESSION_OJPEG;
    const size_t held_pixels =
        by_line() ? layout_.width : size_t{layout_.block_height} * (layout_.width + layout_.block_width);
    working_bytes = largest_block + held_pixels * CV_ELEM_SIZE(header.type);
  }

  void read(cv::Mat& rows) override {
    for (int y = 0; y < rows.rows; ++y, ++next_row_) {
      if (by_line()) {
        packed_.resize(TIFFScanlineSize(file_.get()));
        file_.check(TIFFReadScanline(file_.get(), packed_.data(), next_row_) == 1);
        unpack_row(packed_.data(), layout_.bits, size_t{layout_.width} * layout_.bands, rows.ptr(y), 1);
        continue;
      }
      if (next_row_ % layout_.block_height == 0) read_row_of_blocks();
      blocks_.row(static_cast<int>(next_row_ % layout_.block_height)).copyTo(rows.row(y));
    }
  }

 private:
  bool by_line() const { return !layout_.tiled && layout_.planes == 1; }

  void read_row_of_blocks() {
    blocks_.create(static_cast<int>(std::min(layout_.block_height, layout_.height - next_row_)), header.size.width,
                   header.type);
    for (int plane = 0; plane < layout_.planes; ++plane) {
      for (uint32_t left = 0; left < layout_.width; left += layout_.block_width)
        read_block(left, static_cast<uint16_t>(plane));
    }
  }

  void read_block(uint32_t left, uint16_t plane) {
    TIFF* tiff = file_.get();
    const tmsize_t row_bytes = layout_.tiled ? TIFFTileRowSize(tiff) : TIFFScanlineSize(tiff);
    packed_.resize(row_bytes * layout_.block_height);
    const tmsize_t decoded = layout_.tiled ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, next_row_, 0, plane),
                                                                 packed_.data(), std::ssize(packed_))
                                           : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, next_row_, plane),
                                                                  packed_.data(), std::ssize(packed_));
    file_.check(row_bytes > 0 && decoded >= row_bytes * blocks_.rows);
    const size_t samples = size_t{std::min(layout_.block_width, layout_.width - left)} * layout_.bands / layout_.planes;
    for (int y = 0; y < blocks_.rows; ++y) {
      uint8_t* out = blocks_.ptr(y, static_cast<int>(left)) + plane * blocks_.elemSize1();
      unpack_row(packed_.data() + y * row_bytes, layout_.bits, samples, out, layout_.planes);
    }
  }

  TiffFile file_;
  TiffLayout layout_;
  uint32_t next_row_ = 0;
  std::vector<uint8_t> packed_;
  cv::Mat blocks_;
};

}  // namespace

std::unique_ptr<Decoder> open_tiff(const std::string& path) { return std::make_unique<TiffDecoder>(path); }

}  // namespace dyseg

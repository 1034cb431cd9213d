#include <charconv>
#include <cstring>
#include <optional>

#include <opencv2/core.hpp>

#include <dyseg/data/images/codecs/tiff_file.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

/// GDAL's SPARSE_OK leaves out the blocks that have no data.
bool is_left_out(const TiffFile& file, uint32_t block) {
  int failed = 0;
  const uint64_t bytes = TIFFGetStrileByteCountWithErr(file.get(), block, &failed);
  return failed == 0 && bytes == 0 && TIFFGetStrileOffsetWithErr(file.get(), block, &failed) == 0 && failed == 0;
}

/// The blocks as they are stored. Throws Error if the file cannot hold what its header says.
struct StoredBlocks {
  StoredBlocks(const TiffFile& file, const TiffLayout& layout, uint64_t file_bytes) {
    constexpr uint64_t kLargestUnstoredBlock = 64 << 20;
    check_image_size(layout.width, layout.height, 0, 0, 1);
    for (uint32_t i = 0; i < (layout.tiled ? TIFFNumberOfTiles(file.get()) : TIFFNumberOfStrips(file.get())); ++i) {
      const uint64_t bytes = TIFFGetStrileByteCount(file.get(), i);
      if (is_left_out(file, i)) {
        are_sparse = true;
      } else if (bytes == 0 || bytes > file_bytes || TIFFGetStrileOffset(file.get(), i) > file_bytes - bytes) {
        throw Error("the TIFF file is truncated: block {} is not in it", i);
      }
      largest = std::max(largest, bytes);
    }
    const auto compression = file.field<uint16_t>(TIFFTAG_COMPRESSION);
    const int64_t ratio = compression == COMPRESSION_NONE ? 1 : compression == COMPRESSION_ZSTD ? 40'000 : 8000;
    // Of YCbCr, only the brightness is sure to be there for every pixel.
    const int64_t bands = file.field<uint16_t>(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_YCBCR ? 1 : layout.bands;
    if (!are_sparse) check_image_size(layout.width, layout.height, layout.bits * bands, file_bytes, ratio);
    check_image_size(layout.block_width, layout.block_height, layout.bits * bands / layout.planes,
                     std::max(file_bytes, are_sparse ? kLargestUnstoredBlock / ratio : 0), ratio);
  }

  uint64_t largest = 0;
  bool are_sparse = false;
};

/// libtiff makes up a field with a long count for each tag that it does not know. Once GDAL is in the process, it knows
/// these: numbers have a short count, and text has none.
std::optional<GeoTag> foreign_tag(const TiffFile& file, uint32_t tag, TIFFDataType type) {
  const TIFFField* field = TIFFFindField(file.get(), tag, type);
  if (field == nullptr) return {};
  uint32_t count = 0;
  const char* values = nullptr;
  if (TIFFFieldPassCount(field) == 0) {
    if (type == TIFF_ASCII && TIFFGetField(file.get(), tag, &values) == 1) count = std::strlen(values) + 1;
  } else if (uint16_t short_count = 0; TIFFFieldReadCount(field) != TIFF_VARIABLE2) {
    TIFFGetField(file.get(), tag, &short_count, &values);
    count = short_count;
  } else {
    TIFFGetField(file.get(), tag, &count, &values);
  }
  if (values == nullptr) return {};
  return GeoTag{tag, count, std::string(values, size_t{count} * TIFFDataWidth(type))};
}

Georeference georeference_of(const TiffFile& file) {
  Georeference tags;
  for (const auto& [tag, type] : kGeoTags) {
    if (const auto found = foreign_tag(file, tag, type)) tags.push_back(*found);
  }
  return tags;
}

/// It may be NaN or infinite.
std::optional<double> no_data_of(const TiffFile& file) {
  const auto text = foreign_tag(file, kNoDataTag, TIFF_ASCII);
  std::string number(trim(text ? text->bytes.c_str() : ""));
  std::ranges::replace(number, ',', '.');  // As GDAL reads it.
  double value = 0;
  const char* end = number.data() + number.size();
  if (number.empty() || std::from_chars(number.data() + (number[0] == '+' ? 1 : 0), end, value).ptr != end) return {};
  return value;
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

bool decodes_ycbcr_to_rgb(const TiffFile& file) {
  return file.field<uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_JPEG &&
         file.field<uint16_t>(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_YCBCR &&
         TIFFSetField(file.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB) == 1;
}

/// Whether its samples mean something as they stand.
bool is_plain(const TiffFile& file, const TiffLayout& layout) {
  const auto photometric = file.field<uint16_t>(TIFFTAG_PHOTOMETRIC);
  const bool indexed = photometric == PHOTOMETRIC_PALETTE || photometric == PHOTOMETRIC_MINISWHITE || layout.bits < 8;
  if (photometric == PHOTOMETRIC_MASK) return layout.bands == 1;
  if (indexed) return photometric <= PHOTOMETRIC_PALETTE && layout.bands == 1 && layout.depth() == CV_8U;
  return photometric <= PHOTOMETRIC_PALETTE || decodes_ycbcr_to_rgb(file);
}

class TiffPage : public Decoder {
 protected:
  TiffPage(std::unique_ptr<TiffFile> file, uint64_t file_bytes) : file_(std::move(file)), layout_(*file_) {
    if (layout_.bands < 1 || layout_.bands > CV_CN_MAX)
      throw Error("it has {} bands; the limit is {}", layout_.bands, CV_CN_MAX);
    const StoredBlocks stored(*file_, layout_, file_bytes);
    working_bytes = stored.largest;
    is_sparse_ = stored.are_sparse;
    header.size = {static_cast<int>(layout_.width), static_cast<int>(layout_.height)};
    header.georeference = georeference_of(*file_);
    const std::optional<double> no_data = no_data_of(*file_);
    if (no_data && std::isfinite(*no_data)) header.no_data = {*no_data};
    blank_ = no_data.value_or(0);
    orientation = std::clamp<int>(file_->field<uint16_t>(TIFFTAG_ORIENTATION), 1, 8);
    const auto compression = file_->field<uint16_t>(TIFFTAG_COMPRESSION);
    lossy = compression == COMPRESSION_JPEG || compression == COMPRESSION_OJPEG;
  }

  int rows_in_block() const { return static_cast<int>(std::min(layout_.block_height, layout_.height - next_row_)); }

  std::unique_ptr<TiffFile> file_;
  TiffLayout layout_;
  bool is_sparse_;
  double blank_;  // What a block that is left out holds.
  uint32_t next_row_ = 0;
  cv::Mat blocks_;
};

/// CMYK, YCbCr, Lab and the rarer forms, as libtiff turns them into 8-bit RGB.
class ConvertedPage : public TiffPage {
 public:
  ConvertedPage(std::unique_ptr<TiffFile> file, uint64_t file_bytes) : TiffPage(std::move(file), file_bytes) {
    if (is_sparse_) throw Error("it is sparse, and its colours are not RGB. Convert it to RGB");
    // Some builds of libtiff refuse an uncompressed tile unless their buffer has just its size.
    if (layout_.tiled && file_->field<uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_NONE) exact_bytes_ = working_bytes;
    std::array<char, 1024> message{};
    if (TIFFRGBAImageBegin(&image_, file_->get(), 1, message.data()) != 1)
      throw Error("its colours cannot be read ({}). Convert it to RGB", message.data());
    image_.req_orientation = image_.orientation;  // The caller turns it.
    if (image_.alpha != 0 && image_.photometric <= PHOTOMETRIC_PALETTE) alpha = Alpha::Certain;
    header.type = alpha == Alpha::None ? CV_8UC3 : CV_8UC4;
    working_bytes += size_t{layout_.block_height} * (size_t{4} * layout_.width + size_t{8} * layout_.block_width);
  }
  ~ConvertedPage() override { TIFFRGBAImageEnd(&image_); }

  void read(cv::Mat& rows) override {
    constexpr int kSameOrder[] = {0, 0, 1, 1, 2, 2, 3, 3};
    if (exact_bytes_ > raw_tile_.size()) {
      raw_tile_.resize(exact_bytes_);
      TIFFReadBufferSetup(file_->get(), raw_tile_.data(), std::ssize(raw_tile_));
    }
    for (int y = 0; y < rows.rows; ++y, ++next_row_) {
      if (next_row_ % layout_.block_height == 0) {
        blocks_.create(rows_in_block(), rows.cols, CV_8UC4);
        image_.row_offset = static_cast<int>(next_row_);
        file_->check(TIFFRGBAImageGet(&image_, blocks_.ptr<uint32_t>(), blocks_.cols, blocks_.rows) == 1);
      }
      cv::mixChannels(blocks_.row(static_cast<int>(next_row_ % layout_.block_height)), rows.row(y), kSameOrder,
                      rows.channels());
    }
  }

 private:
  TIFFRGBAImage image_{};
  size_t exact_bytes_ = 0;
  std::vector<uint8_t> raw_tile_;
};

class PlainPage : public TiffPage {
 public:
  PlainPage(std::unique_ptr<TiffFile> file, uint64_t file_bytes)
      : TiffPage(std::move(file), file_bytes), unpack_(unpacker_for(layout_)) {
    header.type = CV_MAKETYPE(layout_.depth(), layout_.bands);
    header.palette = palette_of(*file_, layout_);
    uint16_t extra_count = 0;
    uint16_t* extras = nullptr;
    TIFFGetFieldDefaulted(file_->get(), TIFFTAG_EXTRASAMPLES, &extra_count, &extras);
    if (extra_count > 0 && layout_.bands > 1 && extras[extra_count - 1] != EXTRASAMPLE_UNSPECIFIED)
      alpha = Alpha::Claimed;
    constexpr uint32_t kMostBlockRows = 1024;
    seeks = layout_.block_height <= kMostBlockRows && (layout_.tiled || layout_.block_height < layout_.height);
    const size_t held_pixels =
        by_line() && !seeks ? layout_.width : size_t{layout_.block_height} * (layout_.width + layout_.block_width);
    working_bytes += held_pixels * CV_ELEM_SIZE(header.type) * (layout_.bits > 32 ? 2 : 1);
    window_ = {{0, 0}, header.size};
  }

  void narrow_to(const cv::Rect& window) override {
    window_ = window;
    next_row_ = window.y;
  }

  void read(cv::Mat& rows) override {
    for (int y = 0; y < rows.rows; ++y, ++next_row_) {
      if (by_line() && window_.size() == header.size) {
        packed_.resize(TIFFScanlineSize(file_->get()));
        file_->check(TIFFReadScanline(file_->get(), packed_.data(), next_row_) == 1);
        unpack_(packed_.data(), layout_.bits, size_t{layout_.width} * layout_.bands, rows.ptr(y), 1);
        continue;
      }
      const auto in_block = static_cast<int>(next_row_ % layout_.block_height);
      if (in_block == 0 || blocks_.empty()) read_row_of_blocks();
      blocks_(cv::Rect(window_.x - first_column(), in_block, window_.width, 1)).copyTo(rows.row(y));
    }
  }

 private:
  bool by_line() const { return !layout_.tiled && layout_.planes == 1 && !is_sparse_; }
  /// Samples of fewer bits than a byte can only be unpacked from the start of their block.
  int first_column() const {
    return window_.x - (layout_.bits % 8 == 0 ? 0 : window_.x % static_cast<int>(layout_.block_width));
  }

  void read_row_of_blocks() {
    const uint32_t top = next_row_ - next_row_ % layout_.block_height;
    blocks_.create(static_cast<int>(std::min<uint32_t>(layout_.block_height, window_.br().y - top)),
                   window_.br().x - first_column(), header.type);
    if (is_sparse_) blocks_.reshape(1) = blank_;
    const auto step = static_cast<int>(layout_.block_width);
    for (int plane = 0; plane < layout_.planes; ++plane) {
      for (int left = window_.x / step * step; left < window_.br().x; left += step)
        read_block(left, static_cast<uint16_t>(plane));
    }
  }

  void read_block(int left, uint16_t plane) {
    TIFF* tiff = file_->get();
    const uint32_t block =
        layout_.tiled ? TIFFComputeTile(tiff, left, next_row_, 0, plane) : TIFFComputeStrip(tiff, next_row_, plane);
    if (is_sparse_ && is_left_out(*file_, block)) return;
    const tmsize_t row_bytes = layout_.tiled ? TIFFTileRowSize(tiff) : TIFFScanlineSize(tiff);
    packed_.resize(row_bytes * layout_.block_height);
    const tmsize_t decoded =
        (layout_.tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(tiff, block, packed_.data(), std::ssize(packed_));
    file_->check(row_bytes > 0 && decoded >= row_bytes * blocks_.rows);
    const int first = std::max(left, first_column());
    const size_t in_pixel = layout_.bands / layout_.planes;
    const size_t samples = (std::min(left + static_cast<int>(layout_.block_width), window_.br().x) - first) * in_pixel;
    const uint8_t* packed = packed_.data() + (first - left) * in_pixel * layout_.bits / 8;
    for (int y = 0; y < blocks_.rows; ++y) {
      uint8_t* out = blocks_.ptr(y, first - first_column()) + plane * blocks_.elemSize1();
      unpack_(packed + y * row_bytes, layout_.bits, samples, out, layout_.planes);
    }
  }

  cv::Rect window_;
  TiffUnpacker unpack_;
  std::vector<uint8_t> packed_;
};

}  // namespace

std::unique_ptr<Decoder> open_tiff_page(std::unique_ptr<TiffFile> file, uint64_t file_bytes) {
  if (is_plain(*file, TiffLayout(*file))) return std::make_unique<PlainPage>(std::move(file), file_bytes);
  return std::make_unique<ConvertedPage>(std::move(file), file_bytes);
}

}  // namespace dyseg

#include <algorithm>
#include <climits>
#include <cstring>
#include <memory>
#include <tuple>
#include <utility>

#include <stb/stb_image.h>

#include <dyseg/data/images/codecs/codecs.h>

namespace dyseg {
namespace {

constexpr size_t kFileHeaderBytes = 14;
constexpr size_t kShortestInfoHeader = 40;
constexpr size_t kOldestInfoHeader = 12;
constexpr uint32_t kRuns8 = 1, kRuns4 = 2, kBitFields = 3, kBitFieldsWithAlpha = 6;

struct Header {
  explicit Header(std::string_view bytes) {
    const auto field = [&](size_t offset, auto& value) {
      if (offset + sizeof value > bytes.size()) throw Error("the BMP file is truncated");
      std::memcpy(&value, bytes.data() + offset, sizeof value);
    };
    field(10, pixel_offset);
    field(14, info_bytes);
    if (info_bytes == kOldestInfoHeader) {
      std::array<uint16_t, 4> fields{};
      field(18, fields);
      std::tie(width, height, bits) = std::tuple(fields[0], fields[1], fields[3]);
      return;
    }
    field(18, width);
    field(22, height);
    field(28, bits);
    if (info_bytes >= 20) field(30, compression);
    if (compression != kBitFields && compression != kBitFieldsWithAlpha) return;
    for (size_t i = 0; i < (info_bytes >= 56 || compression == kBitFieldsWithAlpha ? 4 : 3); ++i)
      field(54 + 4 * i, masks[i]);
  }

  bool has_runs() const { return compression == kRuns8 || compression == kRuns4; }
  int64_t row_of(int64_t stored) const { return height < 0 ? stored : height - 1 - stored; }

  uint32_t pixel_offset = 0, info_bytes = 0, compression = 0;
  int32_t width = 0, height = 0;  // A negative height means top to bottom.
  uint16_t bits = 0;
  std::array<uint32_t, 4> masks{};
};

int64_t row_bytes(int64_t width, int64_t bits) { return (width * bits + 31) / 32 * 4; }

// stb pads a short file with zeros instead of failing.
void check_header(const Header& header, size_t file_bytes) {
  const bool plain = header.compression == 0 && (header.bits == 24 || (header.bits > 0 && 32 % header.bits == 0));
  const bool masked = header.masks[0] != 0 && (header.bits == 16 || header.bits == 32);
  if (!plain && !masked && !(header.has_runs() && header.bits * header.compression == 8))
    throw Error("a BMP of {} bits with compression {} cannot be read. Save it as PNG", header.bits, header.compression);
  const int64_t height = std::abs(int64_t{header.height});
  constexpr int64_t kRatioOfRuns = 8000;
  check_image_size(header.width, height, header.bits, file_bytes, header.has_runs() ? kRatioOfRuns : 1);
  const int64_t pixel_bytes = header.has_runs() ? 0 : row_bytes(header.width, header.bits) * height;
  if (header.pixel_offset + pixel_bytes > static_cast<int64_t>(file_bytes)) throw Error("the BMP file is truncated");
  if (file_bytes > INT_MAX - 256) throw Error("the BMP file is larger than 2 GiB");
}

Palette palette_of(const Header& header, std::string_view bytes) {
  const size_t step = header.info_bytes == kOldestInfoHeader ? 3 : 4;
  Palette palette;
  for (size_t at = kFileHeaderBytes + header.info_bytes;
       at + step <= std::min<size_t>(header.pixel_offset, bytes.size()) && palette.size() < 256; at += step) {
    const auto* entry = reinterpret_cast<const uint8_t*>(bytes.data() + at);
    palette.push_back({entry[2], entry[1], entry[0]});
  }
  return palette;
}

uint8_t index_at(const char* packed, int bits, int64_t i) {
  return (static_cast<uint8_t>(packed[i * bits / 8]) >> (8 - bits - i * bits % 8)) & ((1 << bits) - 1);
}

/// Pixels that the runs pass over have index 0.
void expand_runs(const Header& header, std::string_view rest, cv::Mat& rows) {
  const auto take = [&](size_t count) {
    if (count > rest.size()) throw Error("the BMP file is truncated");
    return std::exchange(rest, rest.substr(count)).data();
  };
  const auto take_byte = [&] { return static_cast<uint8_t>(*take(1)); };
  int64_t x = 0;
  int64_t y = 0;
  const auto put = [&](const char* packed, int count, int period) {
    uint8_t* row = rows.ptr(static_cast<int>(header.row_of(y)));
    for (int i = 0; i < count && x < rows.cols; ++i) row[x++] = index_at(packed, header.bits, i % period);
  };
  rows = 0;
  while (y < rows.rows && (y + 1 < rows.rows || x < rows.cols)) {
    if (const int count = take_byte(); count > 0) {
      put(take(1), count, 8 / header.bits);
    } else if (const int code = take_byte(); code > 2) {
      put(take((code * size_t{header.bits} + 15) / 16 * 2), code, code);
    } else if (code == 2) {
      x += take_byte();
      y += take_byte();
    } else {
      x = 0;
      y = code == 0 ? y + 1 : rows.rows;
    }
  }
}

/// stb misplaces the pixels behind a colour table or an unusual header, so it gets them behind a plain one.
void read_colors(const Header& header, std::string& bytes, cv::Mat& rows) {
  constexpr uint32_t kInfoBytes = 108;
  const bool masked = header.masks[0] != 0;
  const uint32_t info_bytes = masked ? kInfoBytes : kShortestInfoHeader;
  std::array<uint32_t, 3 + kInfoBytes / 4> fields{0,
                                                  0,
                                                  static_cast<uint32_t>(kFileHeaderBytes) + info_bytes,
                                                  info_bytes,
                                                  static_cast<uint32_t>(header.width),
                                                  static_cast<uint32_t>(header.height),
                                                  1U | header.bits << 16,
                                                  masked ? kBitFields : 0};
  std::ranges::copy(header.masks, &fields[13]);
  bytes.replace(2, std::max(header.pixel_offset, 2U) - 2, reinterpret_cast<const char*>(fields.data()), fields[2] - 2);
  cv::Size size;
  int stored_channels = 0;
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_memory(reinterpret_cast<const stbi_uc*>(bytes.data()), static_cast<int>(bytes.size()), &size.width,
                            &size.height, &stored_channels, rows.channels()),
      stbi_image_free);
  if (!pixels) throw Error("bad BMP data: {}", stbi_failure_reason());
  cv::Mat(size, rows.type(), pixels.get()).copyTo(rows);
}

/// Indices are ours to unpack: stb gives only their colours, and knows no runs.
class BmpDecoder : public Decoder {
 public:
  explicit BmpDecoder(const std::string& path) : file_(path), stored_(file_.head(2048)) {
    check_header(stored_, file_.size());
    if (stored_.masks[3] != 0) alpha = Alpha::Certain;
    header = {{stored_.width, std::abs(stored_.height)}, CV_8UC(stored_.bits <= 8 ? 1 : alpha == Alpha::None ? 3 : 4)};
    if (stored_.bits <= 8) header.palette = palette_of(stored_, file_.head(2048));
    in_bands = false;
    working_bytes = file_.size() + size_t{4} * header.size.width * header.size.height;
  }

  void read(cv::Mat& rows) override {
    std::string bytes;
    bytes.reserve(file_.size() + 128);  // So that a longer header moves nothing to new memory.
    bytes.resize(file_.size());
    file_.read(0, bytes.data(), bytes.size());
    if (stored_.bits > 8) return read_colors(stored_, bytes, rows);
    const std::string_view pixels = std::string_view(bytes).substr(stored_.pixel_offset);
    if (stored_.has_runs()) return expand_runs(stored_, pixels, rows);
    for (int y = 0; y < rows.rows; ++y) {
      uint8_t* row = rows.ptr(static_cast<int>(stored_.row_of(y)));
      for (int x = 0; x < rows.cols; ++x)
        row[x] = index_at(&pixels[y * row_bytes(rows.cols, stored_.bits)], stored_.bits, x);
    }
  }

 private:
  InputFile file_;
  Header stored_;
};

/// Ours, because stb cannot write in bands. The rows go from the top down.
class BmpEncoder : public Encoder {
 public:
  BmpEncoder(OutputFile& file, cv::Size size) : file_(file), row_(row_bytes(size.width, 24), '\0') {
    constexpr uint32_t kOffset = kFileHeaderBytes + kShortestInfoHeader;
    constexpr uint32_t kOnePlaneOf24Bits = 1 | 24 << 16;
    const uint64_t bytes = kOffset + row_.size() * size.height;
    if (bytes > UINT32_MAX) throw Error("the image is too large for BMP");
    const std::array<uint32_t, 13> fields{static_cast<uint32_t>(bytes),
                                          0,
                                          kOffset,
                                          kShortestInfoHeader,
                                          static_cast<uint32_t>(size.width),
                                          static_cast<uint32_t>(-size.height),
                                          kOnePlaneOf24Bits};
    file.write("BM");
    file.write(fields.data(), sizeof fields);
  }

  void write(const cv::Mat& rows) override {
    for (int y = 0; y < rows.rows; ++y) {
      for (int x = 0; x < rows.cols; ++x) std::reverse_copy(rows.ptr(y, x), rows.ptr(y, x) + 3, &row_[size_t{3} * x]);
      file_.write(row_);
    }
  }

  void finish() override {}

 private:
  OutputFile& file_;
  std::string row_;
};

}  // namespace

std::unique_ptr<Decoder> open_bmp(const std::string& path) { return std::make_unique<BmpDecoder>(path); }

std::unique_ptr<Encoder> start_bmp(OutputFile& file, const RasterHeader& header) {
  return std::make_unique<BmpEncoder>(file, header.size);
}

}  // namespace dyseg

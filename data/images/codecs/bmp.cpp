#include <algorithm>
#include <climits>
#include <cstring>
#include <memory>

#include <stb/stb_image.h>

#include <dyseg/data/images/codecs/codecs.h>

namespace dyseg {
namespace {

constexpr size_t kFileHeaderBytes = 14;
constexpr size_t kShortestInfoHeader = 40;

struct Header {
  explicit Header(std::string_view bytes) {
    if (bytes.size() < kFileHeaderBytes + kShortestInfoHeader) throw Error("the BMP file is truncated");
    const auto field = [&](size_t offset, auto& value) { std::memcpy(&value, bytes.data() + offset, sizeof value); };
    field(10, pixel_offset);
    field(14, info_bytes);
    field(18, width);
    field(22, height);
    field(28, bits);
    field(30, compression);
  }

  uint32_t pixel_offset = 0, info_bytes = 0, compression = 0;
  int32_t width = 0, height = 0;  // A negative height means top to bottom.
  uint16_t bits = 0;
};

int64_t row_bytes(int64_t width, int64_t bits) { return (width * bits + 31) / 32 * 4; }

// stb pads a short file with zeros instead of failing.
void check_header(const Header& header, size_t file_bytes) {
  if (header.info_bytes < kShortestInfoHeader || header.compression == 1 || header.compression == 2) {
    throw Error("OS/2 and run-length BMP files are not supported. Save it as PNG.");
  }
  const int64_t height = std::abs(int64_t{header.height});
  check_image_size(header.width, height, header.bits, file_bytes, 1);
  if (header.pixel_offset + row_bytes(header.width, header.bits) * height > static_cast<int64_t>(file_bytes)) {
    throw Error("the BMP file is truncated");
  }
  if (file_bytes > INT_MAX) throw Error("the BMP file is larger than 2 GiB");
}

/// stb always applies the palette. Putting a grey ramp in its place makes it return the indices.
Palette swap_palette_for_ramp(const Header& header, std::string& bytes) {
  Palette palette;
  for (size_t at = kFileHeaderBytes + header.info_bytes;
       at + 4 <= std::min<size_t>(header.pixel_offset, bytes.size()) && palette.size() < 256; at += 4) {
    auto* entry = reinterpret_cast<uint8_t*>(bytes.data() + at);
    palette.push_back({entry[2], entry[1], entry[0]});
    std::fill_n(entry, 3, static_cast<uint8_t>(palette.size() - 1));
  }
  return palette;
}

class BmpDecoder : public Decoder {
 public:
  explicit BmpDecoder(const std::string& path) : file_(path) {
    std::string head = file_.head(2048);
    const Header stored(head);
    check_header(stored, file_.size());
    header = {{stored.width, std::abs(stored.height)}, stored.bits <= 8 ? CV_8U : CV_8UC3};
    if (stored.bits <= 8) header.palette = swap_palette_for_ramp(stored, head);
    in_bands = false;
    working_bytes = file_.size() + size_t{4} * header.size.width * header.size.height;
  }

  void read(cv::Mat& rows) override {
    std::string bytes = file_.head(file_.size());
    if (rows.channels() == 1) swap_palette_for_ramp(Header(bytes), bytes);
    cv::Size size;
    int stored_channels = 0;
    const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
        stbi_load_from_memory(reinterpret_cast<const stbi_uc*>(bytes.data()), static_cast<int>(bytes.size()),
                              &size.width, &size.height, &stored_channels, rows.channels()),
        stbi_image_free);
    if (!pixels || size != rows.size())
      throw Error("bad BMP data: {}", pixels ? "the file changed" : stbi_failure_reason());
    cv::Mat(size, rows.type(), pixels.get()).copyTo(rows);
  }

 private:
  InputFile file_;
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

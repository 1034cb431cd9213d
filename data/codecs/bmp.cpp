#include <algorithm>
#include <climits>
#include <cstring>
#include <memory>

#include <stb/stb_image.h>
#include <stb/stb_image_write.h>

#include <dyseg/data/codecs/codecs.h>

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

// stb pads a short file with zeros instead of failing.
void check_header(const Header& header, size_t file_bytes) {
  if (header.info_bytes < kShortestInfoHeader || header.compression == 1 || header.compression == 2) {
    throw Error("OS/2 and run-length BMP files are not supported. Save it as PNG.");
  }
  const int64_t height = std::abs(int64_t{header.height});
  check_image_size(header.width, height);
  const int64_t row_bytes = (int64_t{header.width} * header.bits + 31) / 32 * 4;
  if (header.pixel_offset + row_bytes * height > static_cast<int64_t>(file_bytes))
    throw Error("the BMP file is truncated");
  if (file_bytes > INT_MAX) throw Error("the BMP file is larger than 2 GiB");
}

/// stb always applies the palette. Putting a grey ramp in its place makes it return the indices.
Palette swap_palette_for_ramp(const Header& header, std::string& bytes) {
  Palette palette;
  for (size_t at = kFileHeaderBytes + header.info_bytes; at + 4 <= header.pixel_offset && palette.size() < 256;
       at += 4) {
    auto* entry = reinterpret_cast<uint8_t*>(bytes.data() + at);
    palette.push_back({entry[2], entry[1], entry[0]});
    std::fill_n(entry, 3, static_cast<uint8_t>(palette.size() - 1));
  }
  return palette;
}

}  // namespace

Raster decode_bmp(std::string_view bytes) {
  const Header header(bytes);
  check_header(header, bytes.size());
  std::string edited(bytes);
  Raster raster;
  if (header.bits <= 8) raster.palette = swap_palette_for_ramp(header, edited);

  const int channels = header.bits <= 8 ? 1 : 3;
  int width = 0;
  int height = 0;
  int stored_channels = 0;
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_memory(reinterpret_cast<const stbi_uc*>(edited.data()), static_cast<int>(edited.size()), &width,
                            &height, &stored_channels, channels),
      stbi_image_free);
  if (!pixels) throw Error("bad BMP data: {}", stbi_failure_reason());
  raster.pixels = cv::Mat(height, width, CV_8UC(channels), pixels.get()).clone();
  return raster;
}

std::string encode_bmp(const cv::Mat& rgb) {
  std::string bytes;
  const auto append = [](void* context, void* data, int size) {
    static_cast<std::string*>(context)->append(static_cast<const char*>(data), size);
  };
  const cv::Mat dense = rgb.isContinuous() ? rgb : rgb.clone();
  if (stbi_write_bmp_to_func(append, &bytes, rgb.cols, rgb.rows, 3, dense.data) == 0)
    throw Error("cannot encode a BMP");
  return bytes;
}

}  // namespace dyseg

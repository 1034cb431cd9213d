#include <dyseg/data/images/codecs/codecs.h>

namespace dyseg {

void check_image_size(int64_t width, int64_t height, int64_t stored_bits, uint64_t file_bytes, int64_t best_ratio) {
  constexpr int64_t kLongestSide = 1'000'000;
  constexpr int64_t kMostPixels = 20'000'000'000;
  if (width <= 0 || height <= 0 || width > kLongestSide || height > kLongestSide || width * height > kMostPixels) {
    throw Error("its size is {} x {}; the limits are {} a side and {} pixels", width, height, kLongestSide,
                kMostPixels);
  }
  if (static_cast<uint64_t>(width * height * stored_bits / 8 / best_ratio) > file_bytes) {
    throw Error("it is truncated, or its header is wrong: {} bytes cannot hold {} x {} pixels", file_bytes, width,
                height);
  }
}

int exif_orientation(std::string_view exif) {
  constexpr size_t kOrientationTag = 0x112;
  constexpr size_t kEntryBytes = 12;
  const auto number = [&](size_t at, size_t bytes) {
    size_t value = 0;
    for (size_t i = 0; i < bytes && at + bytes <= exif.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(exif[exif[0] == 'M' ? at + i : at + bytes - 1 - i]);
    }
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    const size_t value = number(entry + 8, 2);
    if (number(entry, 2) == kOrientationTag && value >= 1 && value <= 8) return static_cast<int>(value);
  }
  return 1;
}

}  // namespace dyseg

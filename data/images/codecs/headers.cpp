#include <libexif/exif-data.h>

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
  if (exif.empty()) return 1;
  const std::string marked = std::string("Exif\0\0", 6) + std::string(exif);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(exif_data_new(), exif_data_unref);
  if (!data) throw std::bad_alloc();
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(data.get(), reinterpret_cast<const uint8_t*>(marked.data()),
                      static_cast<unsigned>(marked.size()));
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->size != exif_format_get_size(entry->format)) return 1;
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  const uint32_t value = entry->format == EXIF_FORMAT_SHORT  ? exif_get_short(entry->data, order)
                         : entry->format == EXIF_FORMAT_LONG ? exif_get_long(entry->data, order)
                                                             : 1;
  return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
}

}  // namespace dyseg

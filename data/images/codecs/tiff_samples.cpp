#include <cstring>

#include <dyseg/data/images/codecs/tiff_file.h>

namespace dyseg {
namespace {

template <class Stored, class Sample>
void convert(const uint8_t* packed, int /*bits*/, size_t count, uint8_t* out, size_t step) {
  if (std::is_same_v<Stored, Sample> && step == 1) {
    std::memcpy(out, packed, count * sizeof(Stored));
    return;
  }
  for (size_t i = 0; i < count; ++i) {
    Stored value;
    std::memcpy(static_cast<void*>(&value), packed + i * sizeof value, sizeof value);
    reinterpret_cast<Sample*>(out)[i * step] = static_cast<Sample>(value);
  }
}

/// The highest bit comes first, whatever the file's byte order.
template <class Sample>
void unpack_bits(const uint8_t* packed, int bits, size_t count, uint8_t* out, size_t step) {
  uint32_t held = 0;
  for (int have = 0; count > 0; --count, out += step * sizeof(Sample)) {
    for (; have < bits; have += 8) held = held << 8 | *packed++;
    have -= bits;
    *reinterpret_cast<Sample*>(out) = static_cast<Sample>(held >> have & ((1U << bits) - 1));
  }
}

struct Form {
  int format, bits;
  TiffUnpacker unpack;
};

constexpr Form kForms[] = {{SAMPLEFORMAT_UINT, 8, convert<uint8_t, uint8_t>},
                           {SAMPLEFORMAT_UINT, 16, convert<uint16_t, uint16_t>},
                           {SAMPLEFORMAT_UINT, 32, convert<uint32_t, float>},
                           {SAMPLEFORMAT_UINT, 64, convert<uint64_t, float>},
                           {SAMPLEFORMAT_INT, 8, convert<int8_t, float>},
                           {SAMPLEFORMAT_INT, 16, convert<int16_t, float>},
                           {SAMPLEFORMAT_INT, 32, convert<int32_t, float>},
                           {SAMPLEFORMAT_INT, 64, convert<int64_t, float>},
                           {SAMPLEFORMAT_IEEEFP, 16, convert<cv::float16_t, float>},
                           {SAMPLEFORMAT_IEEEFP, 32, convert<float, float>},
                           {SAMPLEFORMAT_IEEEFP, 64, convert<double, float>}};

}  // namespace

TiffUnpacker unpacker_for(const TiffLayout& layout) {
  for (const auto& [format, bits, unpack] : kForms) {
    if (bits == layout.bits && format == (layout.is_unsigned() ? SAMPLEFORMAT_UINT : layout.format)) return unpack;
  }
  if (layout.is_unsigned() && layout.bits > 0 && layout.bits < 16)
    return layout.bits < 8 ? unpack_bits<uint8_t> : unpack_bits<uint16_t>;
  throw Error("its samples, of {} bits in format {}, are not ordinary integers or floats. Convert it", layout.bits,
              layout.format);
}

}  // namespace dyseg

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include <dyseg/framework/weights/weight_files.h>

namespace dyseg {
namespace {

static_assert(std::endian::native == std::endian::little, "weight files are read and written without swapping bytes");

constexpr StoredType kTypes[] = {
    {"F32", "f4", 4, DType::Float32},
    {"BF16", "u2", 2, DType::BFloat16},  // NumPy has no bfloat16, so Paddle stores its bits.
    {"U8", "u1", 1, DType::UInt8},
    {"I32", "i4", 4, DType::Int32},
    {"I64", "i8", 8, DType::Int64},
    {"F16", "f2", 2, DType::Float32, StoredType::Widening::FromHalf},
    {"F64", "f8", 8, DType::Float32, StoredType::Widening::FromDouble},
};

float half_to_float(uint16_t half) {
  const int exponent = (half >> 10) & 0x1f;
  const int fraction = half & 0x3ff;
  float magnitude = std::ldexp(static_cast<float>(fraction + (exponent == 0 ? 0 : 0x400)), std::max(exponent, 1) - 25);
  if (exponent == 0x1f) {
    magnitude = fraction == 0 ? std::numeric_limits<float>::infinity() : std::numeric_limits<float>::quiet_NaN();
  }
  return (half & 0x8000) != 0 ? -magnitude : magnitude;
}

}  // namespace

const StoredType& StoredType::of(DType dtype) {
  return *std::find_if(std::begin(kTypes), std::end(kTypes), [&](const auto& type) { return type.dtype == dtype; });
}

const StoredType& StoredType::named(std::string_view name) {
  for (const StoredType& type : kTypes) {
    if (type.safetensors_name == name || type.numpy_name == name) return type;
  }
  throw Error("its element type '{}' is not supported", name);
}

Shape checked_shape(const std::vector<int64_t>& extents, const StoredType& type, uint64_t bytes) {
  const Shape shape(extents);
  const uint64_t needed = static_cast<uint64_t>(shape.count()) * type.size;
  if (needed != bytes) throw Error("its shape {} needs {} bytes, but it has {}", shape, needed, bytes);
  return shape;
}

Tensor decode_array(const Shape& shape, const StoredType& type, const void* elements) {
  if (type.widening == StoredType::Widening::None) {
    Tensor tensor = empty(shape, Device::cpu(), type.dtype);
    tensor.write_logical(elements);
    return tensor;
  }
  const Tensor as_float32 = empty({shape.count()}, Device::cpu());
  float* values = as_float32.mutable_data();
  for (int64_t i = 0; i < shape.count(); ++i) {
    values[i] = type.widening == StoredType::Widening::FromHalf
                    ? half_to_float(static_cast<const uint16_t*>(elements)[i])
                    : static_cast<float>(static_cast<const double*>(elements)[i]);
  }
  return decode_array(shape, StoredType::of(DType::Float32), values);
}

}  // namespace dyseg

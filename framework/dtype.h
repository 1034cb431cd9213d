#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <type_traits>

#include <dyseg/framework/portable.h>

namespace dyseg {

enum class DType { Float32, BFloat16, UInt8, Int32, Int64 };

/// The upper half of a float32.
class BFloat16 {
 public:
  BFloat16() = default;
  /// Rounds to nearest, ties to even; a NaN stays one.
  DYSEG_HD explicit BFloat16(float value) {
    const auto word = bits_as<uint32_t>(value);
    const uint32_t if_nan = value != value ? ~0U : 0U;
    bits_ = static_cast<uint16_t>(((word + 0x7fffU + ((word >> 16) & 1U)) | if_nan) >> 16);
  }
  DYSEG_HD explicit operator float() const { return bits_as<float>(static_cast<uint32_t>(bits_) << 16); }

 private:
  uint16_t bits_;
};

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>) {
    return DType::Float32;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return DType::BFloat16;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return DType::UInt8;
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return DType::Int32;
  } else {
    static_assert(std::is_same_v<T, int64_t>, "not an element type of tensors");
    return DType::Int64;
  }
}

/// Calls `body` with a value of the element type that `dtype` stands for.
template <class Body>
decltype(auto) dispatch(DType dtype, Body&& body) {
  if (dtype == DType::Float32) return body(float{});
  if (dtype == DType::BFloat16) return body(BFloat16{});
  if (dtype == DType::UInt8) return body(uint8_t{});
  if (dtype == DType::Int32) return body(int32_t{});
  if (dtype != DType::Int64) throw std::invalid_argument("dyseg: this is not an element type of tensors");
  return body(int64_t{});
}

/// As dispatch(), for the two types that activations can have.
template <class Body>
decltype(auto) dispatch_floating(DType dtype, Body&& body) {
  if (dtype == DType::BFloat16) return body(BFloat16{});
  return body(float{});
}

inline size_t size_of(DType dtype) {
  return dispatch(dtype, [](auto element) { return sizeof element; });
}

constexpr const char* name_of(DType dtype) {
  constexpr const char* kNames[] = {"float32", "bfloat16", "uint8", "int32", "int64"};
  return kNames[static_cast<int>(dtype)];
}

}  // namespace dyseg

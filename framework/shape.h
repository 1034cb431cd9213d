#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include <fmt/core.h>

namespace dyseg {

/// The logical extents of a tensor: at most four, and N, C, H, W when there are four.
class Shape {
 public:
  static constexpr int kMaxRank = 4;

  Shape() = default;
  Shape(std::initializer_list<int64_t> extents) : Shape(std::span(extents.begin(), extents.size())) {}
  explicit Shape(std::span<const int64_t> extents);

  int rank() const { return rank_; }
  int64_t operator[](int axis) const;
  int64_t count() const;
  const int64_t* begin() const { return extents_.data(); }
  const int64_t* end() const { return extents_.data() + rank_; }
  bool operator==(const Shape&) const = default;

  /// This shape with one extent replaced.
  Shape with(int axis, int64_t extent) const;
  /// Elements between neighbours along `axis`. Four axes are stored as N, H, W, C; fewer, row-major.
  int64_t stride(int axis) const;
  std::string to_string() const;

 private:
  std::array<int64_t, kMaxRank> extents_{};
  int rank_ = 0;
};

/// Four axes are stored channels-last, which is row-major too if there is one channel or one pixel.
inline bool stored_in_logical_order(const Shape& shape) {
  return shape.rank() != 4 || shape[1] == 1 || shape[2] * shape[3] == 1;
}

/// A size, step or padding in the image plane. One number stands for both directions.
struct Size2 {
  constexpr Size2(int64_t both = 0) : height(both), width(both) {}  // NOLINT(google-explicit-constructor)
  constexpr Size2(int64_t rows, int64_t columns) : height(rows), width(columns) {}
  auto operator<=>(const Size2&) const = default;
  constexpr int64_t area() const { return height * width; }

  int64_t height, width;
};

}  // namespace dyseg

template <>
struct fmt::formatter<dyseg::Shape> {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  static auto format(const dyseg::Shape& shape, fmt::format_context& context) {
    return fmt::format_to(context.out(), "{}", shape.to_string());
  }
};

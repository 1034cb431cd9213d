#pragma once

#include <algorithm>

#include <dyseg/framework/shape.h>

namespace dyseg {

/// A rectangle of pixels.
struct Box {
  static Box of(Size2 size) { return {0, 0, size.height, size.width}; }
  static Box between(Size2 first, Size2 end) {
    return {first.height, first.width, end.height - first.height, end.width - first.width};
  }

  Size2 corner() const { return {top, left}; }
  Size2 size() const { return {height, width}; }
  int64_t bottom() const { return top + height; }
  int64_t right() const { return left + width; }
  bool empty() const { return height <= 0 || width <= 0; }
  bool operator==(const Box&) const = default;

  Box operator&(const Box& other) const {
    return between({std::max(top, other.top), std::max(left, other.left)},
                   {std::min(bottom(), other.bottom()), std::min(right(), other.right())});
  }
  Box grown(int64_t margin) const { return {top - margin, left - margin, height + 2 * margin, width + 2 * margin}; }
  Box scaled(int64_t factor) const { return {top * factor, left * factor, height * factor, width * factor}; }
  Box relative_to(const Box& outer) const { return {top - outer.top, left - outer.left, height, width}; }

  int64_t top, left, height, width;
};

/// Where a tensor lies in a plane that is too large to hold.
struct Part {
  static Part all_of(Size2 size) { return {Box::of(size), size}; }

  Box box;
  Size2 whole;
};

}  // namespace dyseg

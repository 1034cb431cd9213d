// What the calls that give elements other axes have in common.
#pragma once

#include <dyseg/framework/op_description.h>

namespace dyseg {

/// Four axes are stored channels-last, which is row-major too if there is one channel or one pixel.
inline bool stored_in_logical_order(const Shape& shape) {
  return shape.rank() != 4 || shape[1] == 1 || shape[2] * shape[3] == 1;
}

inline Attributes extents_of(const Shape& shape) {
  Attributes attributes;
  for (const int64_t extent : shape) attributes.emplace_back("extent", extent);
  return attributes;
}

}  // namespace dyseg

// What the kernels of vector_kernels.h work on, as plain pointers and numbers. A pointer to void is a feature map
// of the type that the kernel was made for.
#pragma once

#include <cstdint>

#include <dyseg/framework/backend/curve.h>

namespace dyseg::cpu {

/// An Epilogue. Its pointers may be null.
struct Finish {
  const float *scale, *shift;
  const void* addend;
  int64_t channels;
  bool relu;
  Curve curve;
};

/// Some pixels and channels of a result.
struct Block {
  const float* sums;  ///< Of the block alone. They may lie where its values go.
  int64_t sums_pitch;
  void* values;  ///< Of the whole result.
  int64_t pitch, first_pixel, pixels, first_channel, channels;
};

namespace depthwise {

constexpr int64_t kLongestSide = 31;

/// A tap, and the position of the other map that it reads.
struct Link {
  int64_t tap, position;
};

/// A row's first pixel, and for each row of taps that lies inside, the first tap and the other map's first pixel.
struct Row {
  int64_t pixel;
  int64_t count = 0;
  Link links[kLongestSide] = {};
};

struct Column : Link {
  int64_t first, end;  ///< The pixels of a line for which that lies inside.
};

/// Every own_step-th pixel of a row. They use the same taps, and pixel i reads the other map at each column's position
/// plus i other_steps.
struct Line {
  int64_t start, count;
  int64_t first_inner, end_inner;  ///< The pixels for which all columns lie inside.
  int64_t column_count = 0;
  Column columns[kLongestSide] = {};
};

struct Maps {
  const void* in;
  const float* taps;
  void* out;
  Finish finish;
  int64_t own_step, other_step, tap_pitch;
  int direction;  ///< 1 if later taps read further right, -1 if further left, and 0 if the walk does not slide.
};

/// For the weights' gradient.
struct Correlation {
  const void *x, *dy;
  float* sums;  ///< [taps, channels]
  int64_t channels, stride;
};

}  // namespace depthwise
}  // namespace dyseg::cpu

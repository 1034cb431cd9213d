// Brings matrices into the form that the innermost product takes.
#pragma once

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/cpu/products/blocks.h>

namespace dyseg::cpu {

/// An operand as depth by width: b itself, or the transpose of a.
struct Operand {
  Operand(const float* first, int64_t along_depth, int64_t along_width)
      : values(first), depth_step(along_depth), width_step(along_width) {}
  explicit Operand(const Matrix& m) : Operand(m.data(), m.transposed ? 1 : m.pitch, m.transposed ? m.pitch : 1) {}
  const float* at(int64_t depth, int64_t width) const { return values + depth * depth_step + width * width_step; }

  const float* values;
  int64_t depth_step, width_step;
};

/// An odd number of cache lines, so that the panels do not compete for cache sets.
constexpr int64_t panel_pitch(int64_t depth) { return (depth | 1) * kPanel; }

/// Into panels. The last one is filled up with zeros.
void pack(const Operand& from, Span depth, Span width, float* to);

/// As `multiply`, where c has only `columns` and so may end inside a panel.
void multiply_ragged(Strip strip, int64_t columns, Multiply multiply = vector_kernels().multiply);

}  // namespace dyseg::cpu

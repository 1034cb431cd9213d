// The inner loops that are compiled once for each instruction set. So that the linker cannot mix those up, all of their
// code has internal linkage and calls no inline function from elsewhere.
#pragma once

#include <dyseg/framework/cpu/kernels/operands.h>
#include <dyseg/framework/cpu/kernels/strip.h>

namespace dyseg::cpu {

/// The 36 cells of one transformed tile, each with whole panels of channels.
struct Cells {
  float* values;
  int64_t panel_pitch, cell_pitch;
};

/// Where a tile's 16 pixels go, and their epilogue, which has no curve.
struct TileOutput {
  const int64_t* pixels;  ///< Negative outside the image.
  float* values;
  int64_t first_channel;
  Finish finish;
};

using Multiply = void (*)(const Strip& strip);

struct VectorKernels {
  Multiply multiply;
  void (*finish)(const Finish& finish, const Block& block);
  void (*filter_line)(const depthwise::Maps& maps, const depthwise::Row& row, const depthwise::Line& line);

  // Winograd's transforms of one tile.
  void (*input)(const float* const* pixels, int64_t channels, Cells to);
  void (*output_gradient)(const float* const* pixels, int64_t channels, Cells to);
  void (*weights)(const float* first_tap, int64_t tap_pitch, int64_t channels, Cells to);
  void (*output)(Cells from, int64_t channels, const TileOutput& to);
  void (*weight_gradient)(Cells from, int64_t channels, float* first_tap, int64_t tap_pitch);
};

/// With the widest vectors that this CPU has.
const VectorKernels& vector_kernels();
/// For tests, which thus reach both sets on one machine.
void use_narrow_vectors(bool narrow);

/// For strips in which each float of a and b is two bfloat16, neighbours in the depth. Null if this CPU has no such
/// product.
Multiply multiply_pairs();
/// For tests, which thus reach all but the instruction on any machine. Null ends that.
void imitate_pairs(Multiply multiply);

extern const VectorKernels kAvx512Kernels;
extern const Multiply kAvx512Pairs;

}  // namespace dyseg::cpu

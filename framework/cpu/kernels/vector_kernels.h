// The inner loops that are compiled once for each instruction set. So that the linker cannot mix those up, all of their
// code has internal linkage and calls no inline function from elsewhere.
#pragma once

#include <dyseg/framework/cpu/kernels/operands.h>
#include <dyseg/framework/cpu/kernels/strip.h>
#include <dyseg/framework/dtype.h>

namespace dyseg::cpu {

/// The 36 cells of one transformed tile, each with whole panels of channels.
struct Cells {
  float* values;
  int64_t panel_pitch, cell_pitch;
};

/// Where a tile's 16 pixels go, and their epilogue, which has no curve.
struct TileOutput {
  const int64_t* pixels;  ///< Negative outside the image.
  void* values;
  int64_t first_channel;
  Finish finish;
};

using Multiply = void (*)(const Strip& strip);

/// Those that read or write feature maps of one type. They compute in float32.
struct MapKernels {
  void (*finish)(const Finish& finish, const Block& block);
  void (*filter_line)(const depthwise::Maps& maps, const depthwise::Row& row, const depthwise::Line& line);
  void (*correlate_line)(const depthwise::Correlation& maps, const depthwise::Row& row, const depthwise::Line& line);

  // Winograd's transforms of one tile.
  void (*input)(const void* const* pixels, int64_t channels, Cells to);
  void (*output_gradient)(const void* const* pixels, int64_t channels, Cells to);
  void (*output)(Cells from, int64_t channels, const TileOutput& to);
};

struct VectorKernels {
  Multiply multiply;
  // Winograd's transforms of one filter.
  void (*weights)(const float* first_tap, int64_t tap_pitch, int64_t channels, Cells to);
  void (*weight_gradient)(Cells from, int64_t channels, float* first_tap, int64_t tap_pitch);
  MapKernels maps;
};

/// These need AVX512_BF16.
struct Bf16Kernels {
  /// For strips in which each float of a and b is two bfloat16, neighbours in the depth.
  Multiply multiply_pairs;
  void (*round)(const float* from, int64_t count, BFloat16* to);
  /// Makes pairs of two rows, as one row of panels that lie `pitch` apart. The last is filled up with zeros.
  void (*join)(const BFloat16* even, const BFloat16* odd, int64_t count, float* to, int64_t pitch);
  MapKernels maps;
};

/// With the widest vectors that this CPU has.
const VectorKernels& vector_kernels();
/// For tests, which thus reach both sets on one machine.
void use_narrow_vectors(bool narrow);

const Bf16Kernels& bf16_kernels();
const MapKernels& map_kernels(DType dtype);

extern const VectorKernels kAvx512Kernels;
extern const Bf16Kernels kAvx512Bf16Kernels;

}  // namespace dyseg::cpu

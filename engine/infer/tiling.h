#pragma once

#include <dyseg/data/planes/field.h>
#include <dyseg/models/model.h>

namespace dyseg {

/// Input pixels for each cell of the trunk's output, and how many lie around a tile.
int64_t trunk_stride(const Tiling& tiling);
int64_t trunk_halo(const Tiling& tiling);

/// The trunk's output. Each step reads only the halo that the later ones still need.
Field trunk_features(const Tiling& tiling, const Field& image);
/// The coarse logits of `tile`, in the trunk's cells.
Tensor head_logits(const Tiling& tiling, const Field& features, const Box& tile, const std::vector<Tensor>& averages);

/// Where a plane waits between two passes.
struct Stash {
  enum class Kind { Nowhere, Memory, Disk };
  Kind kind = Kind::Memory;
  std::string folder = {};
};

struct Tiles {
  Size2 cells;
  Stash features = {};  ///< Kept nowhere, they are computed twice.
  Stash logits = {};
};

/// The logits that the model would give for the whole image. It runs the model at once, in two passes over the tiles:
/// for the global averages, then for the head. Only the coarse logits stay.
Field tiled_logits(const Tiling& tiling, const Field& image, const Tiles& tiles);

}  // namespace dyseg

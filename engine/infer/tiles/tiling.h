#pragma once

#include <dyseg/data/planes/field.h>
#include <dyseg/engine/infer/tiles/tile_passes.h>

namespace dyseg {

/// Where a plane waits between two passes.
struct Stash {
  enum class Kind { Nowhere, Memory, Disk };
  Kind kind = Kind::Memory;
  std::string folder = {};
};

struct Tiles {
  /// Of an image of that size. They are cut evenly, and so are mostly smaller than `size`.
  Size2 count_in(Size2 image) const {
    return {(image.height + size.height - 1) / size.height, (image.width + size.width - 1) / size.width};
  }

  Size2 size;           ///< In the image's pixels.
  Stash features = {};  ///< Kept nowhere, they are computed again.
  Stash logits = {};
  std::optional<int64_t> most_halo = {};  ///< Of a pass.
};

/// The logits that the model would give for the whole image. It runs all passes at once; only the coarse logits stay.
Field tiled_logits(const TracedPass& pass, const Field& image, const Tiles& tiles);

}  // namespace dyseg

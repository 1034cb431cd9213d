#pragma once

#include <dyseg/data/planes/field.h>
#include <dyseg/engine/infer/forward_pass.h>

namespace dyseg {

/// Where the windows along one axis start. The last one is shifted back, never padded.
std::vector<int64_t> window_starts(int64_t extent, int64_t crop, int64_t stride);

struct Windows {
  Size2 size, stride;  ///< An image that is smaller runs at its own size.
  size_t kept;         ///< How many windows' coarse logits are kept. Too few cost time: they are computed again.
};

/// The mean of the logits of the windows over each pixel. A window runs when it is first read.
Field sliding_logits(ForwardPass& network, const Field& image, const Windows& windows);

}  // namespace dyseg

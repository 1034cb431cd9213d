#pragma once

#include <dyseg/ops/optimizer.h>

namespace dyseg {

/// Beside an UpdatePiece on a GPU's tuned path. Either may be null.
struct detail::RoundedPiece {
  const BFloat16* gradient;  ///< In the place of the piece's.
  BFloat16* weight;          ///< The copy to keep current.
};

/// An optimiser that updates with update_all(), and so reads the rate from the device and takes rounded pieces.
class RuleOptimizer : public Optimizer {
 protected:
  using Optimizer::Optimizer;
};

}  // namespace dyseg

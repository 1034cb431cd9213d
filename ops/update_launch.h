#pragma once

#include <dyseg/framework/launch.h>
#include <dyseg/ops/optimizer.h>

namespace dyseg {

template <class Rule>
struct UpdateAll {
  Rule rule;
  const UpdatePiece* pieces;
  const int64_t* halted;

  DYSEG_HD void operator()(int64_t row, Range span) const {
    if (halted != nullptr && *halted >= 0) return;
    const UpdatePiece piece = pieces[row];
    const int64_t end = span.end < piece.count ? span.end : piece.count;
    DYSEG_INDEPENDENT_ITERATIONS
    for (int64_t i = span.begin; i < end; ++i) rule(piece, i);
  }
};

/// Calls rule(piece, i) for every element of every piece, in one launch.
template <class Pieces, class Rule>
void update_all(const Pieces& all, const Rule& rule) {
  for_each_span(all.device, {all.count, UpdatePiece::kLongest}, UpdateAll<Rule>{rule, all.pieces, all.halted});
}

}  // namespace dyseg

// The one launch in which an optimiser updates all parameters.
#pragma once

#include <dyseg/framework/backend/launch_packets.h>
#include <dyseg/framework/replay/live_values.h>
#include <dyseg/ops/optimizer.h>

namespace dyseg {

/// One weight, with all that a rule reads and writes.
struct Element {
  float weight, gradient;
  float slots[2];
  float factors[2];
};

/// A Rule has the number kSlots, and changes an Element.
template <int W, class Rule>
DYSEG_HD void update_elements(const Rule& rule, const UpdatePiece& piece, detail::Bf16Piece bf16, int64_t i) {
  const Packet<W> gradient = bf16.gradient == nullptr ? load<W>(piece.gradient + i) : load<W>(bf16.gradient + i);
  Packet<W> weight = load<W>(piece.weight + i);
  Packet<W> first = Rule::kSlots > 0 ? load<W>(piece.slots[0] + i) : Packet<W>{};
  Packet<W> second = Rule::kSlots > 1 ? load<W>(piece.slots[1] + i) : Packet<W>{};
  DYSEG_UNROLLED
  for (int lane = 0; lane < W; ++lane) {
    Element element{weight[lane], gradient[lane], {first[lane], second[lane]}, {piece.factors[0], piece.factors[1]}};
    rule(element);
    weight[lane] = element.weight;
    first[lane] = element.slots[0];
    second[lane] = element.slots[1];
  }
  store(piece.weight + i, weight);
  if constexpr (Rule::kSlots > 0) store(piece.slots[0] + i, first);
  if constexpr (Rule::kSlots > 1) store(piece.slots[1] + i, second);
  if (bf16.weight != nullptr) store(bf16.weight + i, weight);
}

template <class Rule>
struct UpdateAll {
  static constexpr int kWidth = widest<BFloat16>(), kLanes = kWidth;

  const Rule* live_rule;
  const UpdatePiece* pieces;
  const detail::Bf16Piece* bf16;
  const int64_t* halted;

  DYSEG_HD bool is_halted() const { return halted != nullptr && *halted >= 0; }

  /// For for_each_span(), without bf16 copies.
  DYSEG_HD void operator()(int64_t row, Range span) const {
    if (is_halted()) return;
    const Rule rule = *live_rule;
    const UpdatePiece piece = pieces[row];
    const int64_t end = span.end < piece.count ? span.end : piece.count;
    DYSEG_INDEPENDENT_ITERATIONS
    for (int64_t i = span.begin; i < end; ++i) update_elements<1>(rule, piece, {}, i);
  }

  /// For the tuned path.
  DYSEG_HD auto columns(int64_t c) const {
    return [this, c, rule = *live_rule, skips = is_halted()](int64_t row) {
      if (skips) return;
      const UpdatePiece piece = pieces[row];
      if (c + kWidth <= piece.count) return update_elements<kWidth>(rule, piece, bf16[row], c);
      for (int64_t i = c; i < piece.count; ++i) update_elements<1>(rule, piece, bf16[row], i);
    };
  }
};

/// Applies the rule that `rule_at(learning rate)` gives to every element of every piece.
template <class Pieces, class RuleAt>
void update_all(const Pieces& all, const RuleAt& rule_at) {
  using Rule = decltype(rule_at(0.0));
  const Tensor rule = live_value(all.device, [rule_at, rate = all.live_rate] { return rule_at(rate()); });
  const UpdateAll<Rule> kernel{values_in<Rule>(rule), all.pieces, all.bf16, all.halted};
  const Grid grid{all.count, UpdatePiece::kLongest};
  all.bf16 == nullptr ? for_each_span(all.device, grid, kernel) : detail::visit_off_host(all.device, grid, kernel);
}

}  // namespace dyseg

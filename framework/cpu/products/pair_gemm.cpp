// A product of bfloat16 is one of floats that are pairs, neighbours in the depth. Rows of a feature map are such pairs
// as they lie. A bfloat16 result cannot hold unfinished sums, so its blocks are as deep as the cache allows.
#include <array>
#include <bit>
#include <cstring>

#include <dyseg/framework/cpu/products/packing.h>
#include <dyseg/framework/cpu/products/pair_gemm.h>

namespace dyseg::cpu {
namespace {

constexpr int64_t kPackedFloats = 1 << 17;  // Of a block of b, at most.
constexpr int64_t kBlockColumns = 256;
constexpr int64_t kTaskRows = 1024;
constexpr int64_t kDeepestInPlace = 2048, kDeepestCopied = 768;  // A copy is made again for each block of columns.

constexpr int64_t pairs_in(int64_t depth) { return divide_up(depth, 2); }
/// Of rows that are copied.
constexpr int64_t row_pitch(int64_t depth) { return whole_panels(pairs_in(depth)) | kPanel; }
BFloat16* halves_of(float* pairs) { return reinterpret_cast<BFloat16*>(pairs); }

/// A matrix of either type as depth by width.
class Factor {
 public:
  explicit Factor(const Matrix& m)
      : is_rounded_(m.values.dtype() == DType::BFloat16),
        values_(m.values.raw()),
        offset_(m.offset),
        pitch_(m.pitch),
        runs_along_depth_(m.transposed) {}

  /// Into panels of pairs. `rows` has room for kPanel rows of that depth.
  void pack_pairs(Span depth, Span width, float* to, float* rows) const {
    const int64_t pitch = panel_pitch(pairs_in(depth.count));
    if (!runs_along_depth_) return interleave(depth, width, to, pitch);
    for (int64_t j = 0; j < width.count; j += kPanel) {
      const int64_t count = std::min(kPanel, width.count - j);
      copy_rows({width.first + j, count}, depth, rows);
      pack({rows, 1, row_pitch(depth.count)}, {0, pairs_in(depth.count)}, {0, count}, to + j / kPanel * pitch);
    }
  }

  /// Of the stored matrix. An odd length is filled up with zero.
  void copy_rows(Span rows, Span columns, float* to) const {
    for (int64_t i = 0; i < rows.count; ++i) {
      BFloat16* const row = halves_of(to + i * row_pitch(columns.count));
      const BFloat16* const found = run(rows.first + i, columns, row);
      if (found != row) std::memcpy(row, found, columns.count * sizeof(BFloat16));
      if (columns.count % 2 == 1) row[columns.count] = {};
    }
  }

  /// Null unless the stored rows can be read as pairs from there.
  const float* in_place(int64_t row, Span columns) const {
    const BFloat16* const first = static_cast<const BFloat16*>(values_) + offset_ + row * pitch_ + columns.first;
    const bool is_even = (pitch_ | columns.count) % 2 == 0 && std::bit_cast<uintptr_t>(first) % sizeof(float) == 0;
    return is_even ? reinterpret_cast<const float*>(first) : nullptr;
  }

 private:
  /// A part of a stored row: where it lies, or rounded into `room`.
  const BFloat16* run(int64_t row, Span columns, BFloat16* room) const {
    const int64_t first = offset_ + row * pitch_ + columns.first;
    if (is_rounded_) return static_cast<const BFloat16*>(values_) + first;
    bf16_kernels().round(static_cast<const float*>(values_) + first, columns.count, room);
    return room;
  }

  void interleave(Span depth, Span width, float* to, int64_t pitch) const {
    static constexpr std::array<BFloat16, kTaskRows> kZeros{};
    constexpr int64_t kRowsAhead = 8;
    std::array<BFloat16, kTaskRows> even_room;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    std::array<BFloat16, kTaskRows> odd_room;   // NOLINT(cppcoreguidelines-pro-type-member-init)
    for (int64_t k = 0; k < depth.count; k += 2, to += kPanel) {
      if (k + kRowsAhead + 1 < depth.count) fetch({depth.first + k + kRowsAhead, 2}, width);
      const BFloat16* const even = run(depth.first + k, width, even_room.data());
      const BFloat16* const odd =
          k + 1 < depth.count ? run(depth.first + k + 1, width, odd_room.data()) : kZeros.data();
      bf16_kernels().join(even, odd, width.count, to, pitch);
    }
  }

  void fetch(Span rows, Span columns) const {
    if (is_rounded_) return fetch_block(static_cast<const BFloat16*>(values_) + offset_, pitch_, rows, columns);
    fetch_block(static_cast<const float*>(values_) + offset_, pitch_, rows, columns);
  }

  bool is_rounded_;
  const void* values_;
  int64_t offset_, pitch_;
  bool runs_along_depth_;
};

/// How a product is cut, and what a thread needs for that.
struct Schedule {
  Schedule(const ProductShape& shape, bool packs_a, bool copies_a, bool rounds, bool in_chunks)
      : block_depth(Pieces(shape.depth, packs_a    ? 512
                                        : copies_a ? kDeepestCopied
                                                   : kDeepestInPlace)
                        .longest()),
        block_columns(std::min(kPackedFloats / pairs_in(block_depth) / 64 * 64, kBlockColumns)),
        holds_sums(rounds && shape.depth > block_depth),
        tasks(shape, {holds_sums ? kTaskRows / 2 : kTaskRows, holds_sums ? block_columns : shape.columns,
                      in_chunks ? chunk_depth(shape.rows * shape.columns, shape.depth) : shape.depth}),
        sums_pitch(std::min(tasks.largest().columns, block_columns) | kPanel) {
    const int64_t per_column = panel_pitch(pairs_in(block_depth)) / kPanel;
    packed_a = kPanel * row_pitch(block_depth);
    packed_b = packed_a + (packs_a ? tasks.largest().rows * per_column : 0);
    sums = packed_b + std::min(tasks.largest().columns, block_columns) * per_column;
    floats = sums + (holds_sums ? tasks.largest().rows : kPanel) * sums_pitch;
  }

  int64_t block_depth, block_columns;
  bool holds_sums;  ///< Of a whole task, between its blocks of depth.
  Tasks tasks;
  int64_t sums_pitch;
  int64_t packed_a, packed_b, sums, floats;  ///< Places in the scratch, which starts with copied rows.
};

class PairProduct {
 public:
  /// `patches`, if not null, stand in for b if a is transposed, and else for a.
  PairProduct(const Matrix& a, const Patches* patches, const Matrix& b, const Matrix& c, const Epilogue& epilogue)
      : patches_(patches),
        a_(a.transpose()),
        b_(b),
        a_pitch_(a.pitch),
        packs_a_(a.transposed),
        rounds_(c.values.dtype() == DType::BFloat16),
        c_(static_cast<std::byte*>(c.values.mutable_raw()) + c.offset * size_of(c.values.dtype())),
        pitch_(c.pitch),
        finish_(finish_of(epilogue, c.columns)),
        schedule_({c.rows, c.columns, b.rows}, packs_a_, patches != nullptr, rounds_,
                  packs_a_ && !rounds_ && c.pitch == c.columns),
        partial_(empty({schedule_.tasks.chunks() - 1, c.rows * c.columns}, Device::cpu())),
        partial_sums_(partial_.mutable_data()) {}

  void run() const {
    schedule_.tasks.run(schedule_.floats, [&](float* scratch, const Tasks::Next& next) {
      std::pair<Span, Span> in_b{};  // A narrow layer's weights are one block, which serves all tasks.
      for (Task task{}; next(task);) {
        const Pieces depths(task.depth, schedule_.block_depth);
        const Pieces columns(task.columns, schedule_.block_columns);
        for (int64_t k = 0; k < depths.size(); ++k) {
          if (packs_a_) a_.pack_pairs(depths[k], task.rows, scratch + schedule_.packed_a, scratch);
          for (int64_t j = 0; j < columns.size(); ++j) {
            const std::pair block{depths[k], columns[j]};
            if (std::exchange(in_b, block) != block) pack_b(depths[k], columns[j], scratch);
            run_block(task, depths[k], columns[j], scratch);
          }
        }
      }
    });
    if (!rounds_) add_chunks(partial_, static_cast<float*>(c_));
  }

 private:
  void pack_b(Span depth, Span columns, float* scratch) const {
    float* const to = scratch + schedule_.packed_b;
    if (patches_ == nullptr || !packs_a_) return b_.pack_pairs(depth, columns, to, scratch);
    std::array<BFloat16, kPanel * kBlockColumns> rows;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    for (int64_t k = 0; k < depth.count; k += kPanel) {
      const int64_t count = std::min(kPanel, depth.count - k);
      patches_->gather({depth.first + k, count}, columns, rows.data(), kBlockColumns);
      if (count % 2 == 1) std::fill_n(&rows[count * kBlockColumns], columns.count, BFloat16{});
      for (int64_t i = 0; i < count; i += 2) {
        bf16_kernels().join(&rows[i * kBlockColumns], &rows[(i + 1) * kBlockColumns], columns.count,
                            to + (k + i) / 2 * kPanel, panel_pitch(pairs_in(depth.count)));
      }
    }
  }

  /// With only its left operand.
  Strip strip_of(const Task& task, Span rows, Span depth, float* scratch) const {
    Strip strip{.a = scratch,
                .a_pitch = row_pitch(depth.count),
                .rows = rows.count,
                .depth = pairs_in(depth.count),
                .accumulate = depth.first != task.depth.first};
    if (patches_ != nullptr && !packs_a_) {
      for (int64_t i = 0; i < rows.count; ++i) scratch[i * strip.a_pitch + strip.depth - 1] = 0;  // For an odd depth.
      if (!patches_->gather(rows, depth, halves_of(scratch), 2 * strip.a_pitch)) strip.depth = 0;
    } else if (packs_a_) {
      strip.a = scratch + schedule_.packed_a + (rows.first - task.rows.first) / kPanel * panel_pitch(strip.depth);
      strip.a_pitch = Strip::kPacked;
    } else if (const float* in_place = a_.in_place(rows.first, depth)) {
      strip.a = in_place;
      strip.a_pitch = a_pitch_ / 2;
      if (rows.first + 2 * kPanel <= task.rows.end()) strip.next_a = in_place + kPanel * strip.a_pitch;
    } else {
      a_.copy_rows(rows, depth, scratch);
    }
    return strip;
  }

  void run_block(const Task& task, Span depth, Span columns, float* scratch) const {
    for (int64_t row = task.rows.first; row < task.rows.end(); row += kPanel) {
      const Span rows{row, std::min(kPanel, task.rows.end() - row)};
      Strip strip = strip_of(task, rows, depth, scratch);
      strip.b = scratch + schedule_.packed_b;
      strip.b_pitch = panel_pitch(pairs_in(depth.count));
      if (rounds_) {
        strip.c_pitch = schedule_.sums_pitch;
        strip.c = scratch + schedule_.sums + (schedule_.holds_sums ? row - task.rows.first : 0) * strip.c_pitch;
        sum_and_round(strip, rows, columns, depth.end() == task.depth.end());
      } else {
        float* const c =
            task.chunk == 0 ? static_cast<float*>(c_) : partial_sums_ + (task.chunk - 1) * partial_.size(1);
        strip.c = c + row * pitch_ + columns.first;
        strip.c_pitch = pitch_;
        multiply_ragged(strip, columns.count, bf16_kernels().multiply_pairs);
      }
    }
  }

  void sum_and_round(Strip strip, Span rows, Span columns, bool is_last) const {
    if (is_last) {
      fetch_block(static_cast<const BFloat16*>(finish_.addend), finish_.channels, rows, columns);
      fetch_block(static_cast<const BFloat16*>(c_), pitch_, rows, columns);
    }
    strip.panels = divide_up(columns.count, kPanel);
    if (strip.depth > 0 || !strip.accumulate) bf16_kernels().multiply_pairs(strip);
    if (is_last)
      bf16_kernels().maps.finish(
          finish_, {strip.c, strip.c_pitch, c_, pitch_, rows.first, rows.count, columns.first, columns.count});
  }

  const Patches* patches_;
  Factor a_, b_;
  int64_t a_pitch_;
  bool packs_a_, rounds_;
  void* c_;
  int64_t pitch_;
  Finish finish_;
  Schedule schedule_;
  Tensor partial_;
  float* partial_sums_;
};

}  // namespace

void multiply_in_pairs(const Matrix& a, const Patches* patches, const Matrix& b, const Matrix& product,
                       const Epilogue& epilogue) {
  PairProduct(a, patches, b, product, epilogue).run();
}

void multiply_in_pairs(const Matrix& a, const Patches& b, const Matrix& product) {
  PairProduct(a, &b, a.transpose(), product, {}).run();
}

}  // namespace dyseg::cpu

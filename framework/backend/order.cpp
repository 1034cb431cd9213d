#include <array>
#include <numeric>

#include <dyseg/framework/backend/order.h>
#include <dyseg/framework/launch.h>

namespace dyseg {
namespace {

/// Unsigned numbers in the order of the floats. NaNs go to the ends, so they cannot derail a search.
DYSEG_HD inline uint32_t rank_of(float value) {
  const auto bits = bits_as<uint32_t>(value);
  return (bits >> 31) != 0 ? ~bits : bits | 0x80000000U;
}

struct Rows {
  explicit Rows(const SortedRows& rows)
      : values(rows.values.mutable_data()),
        origins(rows.origins.mutable_data<int32_t>()),
        columns(rows.values.size(1)) {}
  DYSEG_HD void move(int64_t from, const Rows& target, int64_t to) const {
    target.values[to] = values[from];
    target.origins[to] = origins[from];
  }

  float* values;
  int32_t* origins;
  int64_t columns;
};

struct Number {
  Rows rows;
  DYSEG_HD void operator()(int64_t row, int64_t i) const {
    rows.origins[row * rows.columns + i] = static_cast<int32_t>(i);
  }
};

/// Merges pairs of sorted runs. Each value finds its own place by a search in the other run, so none waits for another.
struct MergeRuns {
  Rows from, to;
  int64_t run;
  DYSEG_HD void operator()(int64_t row, int64_t i) const {
    const int64_t start = row * from.columns;
    const int64_t pair = i / (2 * run) * (2 * run);
    const bool in_first = i < pair + run;
    const int64_t other = in_first ? pair + run : pair;
    const uint32_t own = rank_of(from.values[start + i]);
    int64_t low = other;
    for (int64_t high = other + run < from.columns ? other + run : from.columns; low < high;) {
      const int64_t middle = (low + high) / 2;
      const uint32_t found = rank_of(from.values[start + middle]);
      if (found < own || (found == own && !in_first)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    from.move(start + i, to, start + (in_first ? i : i - run) + low - other);
  }
};

/// One pass of a radix sort, which suits the CPU's few threads better than merging.
void order_by_byte(const Rows& from, const Rows& to, int64_t row, int shift) {
  const int64_t begin = row * from.columns;
  const auto byte = [&](int64_t i) { return (rank_of(from.values[i]) >> shift) & 255U; };
  std::array<int64_t, 256> places{};
  for (int64_t i = begin; i < begin + from.columns; ++i) ++places[byte(i)];
  std::exclusive_scan(places.begin(), places.end(), places.begin(), begin);
  for (int64_t i = begin; i < begin + from.columns; ++i) from.move(i, to, places[byte(i)]++);
}

constexpr int64_t kScanBlock = 64;

struct ScanBlock {
  const int32_t* in;
  int32_t *out, *totals;
  int64_t columns, blocks;
  DYSEG_HD void operator()(int64_t row, int64_t block) const {
    int32_t total = 0;
    for (int64_t i = block * kScanBlock; i < (block + 1) * kScanBlock && i < columns; ++i) {
      total += in[row * columns + i];
      out[row * columns + i] = total;
    }
    totals[row * blocks + block] = total;
  }
};

struct AddEarlierBlocks {
  const int32_t* totals;
  int32_t* out;
  int64_t columns, blocks;
  DYSEG_HD void operator()(int64_t row, int64_t i) const {
    if (i >= kScanBlock) out[row * columns + i] += totals[row * blocks + i / kScanBlock - 1];
  }
};

Grid grid_of(const Tensor& x) {
  DYSEG_CHECK(x.rank() == 2 && x.size(1) <= INT32_MAX, "expected [rows, columns] with under 2^31 columns, got {}",
              x.shape());
  return {x.size(0), x.size(1)};
}

}  // namespace

SortedRows sort_rows(const Tensor& x) {
  const Grid grid = grid_of(x);
  SortedRows sorted{x.detach().clone(), empty(x.shape(), x.device(), DType::Int32)};
  SortedRows spare{empty_like(x), empty_like(sorted.origins)};
  for_each(x.device(), grid, Number{Rows(sorted)});
  if (x.device() == Device::cpu()) {
    for (int shift = 0; shift < 32; shift += 8, std::swap(sorted, spare)) {
      parallel_for(grid.rows, grid.columns, [shift, from = Rows(sorted), to = Rows(spare)](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) order_by_byte(from, to, row, shift);
      });
    }
    return sorted;
  }
  for (int64_t run = 1; run < grid.columns; run *= 2, std::swap(sorted, spare))
    for_each(x.device(), grid, MergeRuns{Rows(sorted), Rows(spare), run});
  return sorted;
}

Tensor scan_rows(const Tensor& x) {
  const Grid grid = grid_of(x);
  const int64_t blocks = (grid.columns + kScanBlock - 1) / kScanBlock;
  Tensor y = empty_like(x);
  const Tensor totals = empty({grid.rows, blocks}, x.device(), DType::Int32);
  for_each(
      x.device(), {grid.rows, blocks},
      ScanBlock{x.data<int32_t>(), y.mutable_data<int32_t>(), totals.mutable_data<int32_t>(), grid.columns, blocks});
  if (blocks <= 1) return y;
  const Tensor earlier = scan_rows(totals);
  for_each(x.device(), grid,
           AddEarlierBlocks{earlier.data<int32_t>(), y.mutable_data<int32_t>(), grid.columns, blocks});
  return y;
}

}  // namespace dyseg

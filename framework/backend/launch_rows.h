// The launcher for kernels that reduce each row and then use the result, as layer norm and softmax do. It is not
// installed.
//
// Such a kernel is written once, as a function of a Row. That has the row's `index`, and deals its columns in packets
// of Row::kWidth: to one thread on the CPU, and to a part of a warp or a whole block on a GPU's tuned path.
//   sum_along(row, term), max_along(row, term)   of term(c), a Packet; every thread gets the result
//   row.each(visit)                              visit(c), for the same columns in the same threads
//   row.leads()                                  true in one thread, which writes what the row has only one of
// The threads of a block must all make the same reductions.
#pragma once

#include <cmath>

#include <dyseg/framework/backend/launch_packets.h>

#ifdef DYSEG_DEVICE_KERNELS
#include <dyseg/framework/backend/launch_rows.cuh>
#endif

namespace dyseg {
namespace detail {

struct RowOfOneThread {
  static constexpr int kWidth = 1;

  /// In independent lanes, so that it vectorises.
  template <class Term, class Join>
  DYSEG_HD float fold(float first, const Term& term, const Join& join) const {
    constexpr int kRun = 16;
    const int64_t whole = columns / kRun * kRun;
    float total = first;
    for (int64_t c = whole; c < columns; ++c) total = join(total, term(c)[0]);
    if (whole == 0) return total;
    float lanes[kRun];
    for (float& lane : lanes) lane = first;
    for (int64_t c = 0; c < whole; c += kRun) {
      DYSEG_ALONG_RUN
      for (int lane = 0; lane < kRun; ++lane) lanes[lane] = join(lanes[lane], term(c + lane)[0]);
    }
    for (const float lane : lanes) total = join(total, lane);
    return total;
  }

  template <class Visit>
  DYSEG_HD void each(const Visit& visit) const {
    const int64_t count = columns;
    DYSEG_INDEPENDENT_ITERATIONS
    for (int64_t c = 0; c < count; ++c) visit(c);
  }

  DYSEG_HD static bool leads() { return true; }

  int64_t index, columns;
};

template <class Kernel>
struct WholeRows {
  Kernel kernel;
  int64_t columns;
  DYSEG_HD void operator()(int64_t row, int64_t /*column*/) const { kernel(RowOfOneThread{row, columns}); }
};

template <int W, class Kernel>
struct SharedRows {
  static constexpr int kWidth = W;
  Kernel kernel;
};

}  // namespace detail

template <class Row, class Term>
DYSEG_HD float sum_along(const Row& row, const Term& term) {
  return row.fold(0, term, [](float a, float b) { return a + b; });
}

/// A NaN wins, so that it shows.
template <class Row, class Term>
DYSEG_HD float max_along(const Row& row, const Term& term) {
  return row.fold(-INFINITY, term, [](float a, float b) { return ((b > a) | (b != b)) ? b : a; });
}

/// Calls kernel(row) for each row of the grid. Packets have Widest elements where the rows allow it.
template <int Widest, class Kernel>
void for_each_row(Device device, Grid grid, const Kernel& kernel) {
  if (device.kind == Device::Kind::Cpu) {
    return parallel_for(grid.rows, grid.columns, [&](int64_t begin, int64_t end) {
      const Kernel local = kernel;
      for (int64_t row = begin; row < end; ++row) local(detail::RowOfOneThread{row, grid.columns});
    });
  }
  if (!detail::takes_tuned_path(device))
    return detail::launch_off_host(device, {grid.rows, 1}, detail::WholeRows<Kernel>{kernel, grid.columns});
  const auto launch = [&]<int W>(const detail::SharedRows<W, Kernel>& shared) {
    detail::note_launch(typeid(shared), W);
    if (device.kind == Device::Kind::Meta || grid.rows == 0) return;
#ifdef DYSEG_DEVICE_KERNELS
    detail::share_rows_on_cuda(device, grid, shared);
#else
    detail::fail_without_cuda();
#endif
  };
  if (grid.columns % Widest == 0) return launch(detail::SharedRows<Widest, Kernel>{kernel});
  launch(detail::SharedRows<1, Kernel>{kernel});
}

}  // namespace dyseg

// The launchers run a kernel, written once as a functor, on any device: with threads and vector instructions on the
// CPU, as a grid on CUDA, and not at all on meta. Calls of one launch must not depend on each other.
// No result depends on the number of threads.
#pragma once

#include <algorithm>

#include <dyseg/framework/launch_detail.h>
#include <dyseg/framework/tensor.h>

#ifdef DYSEG_DEVICE_KERNELS
#include <dyseg/framework/cuda/launch.cuh>
#endif

namespace dyseg {

/// Pixels by channels, for a four-axis tensor.
inline Grid pixels_and_channels(const Tensor& x) { return {x.size(0) * x.size(2) * x.size(3), x.size(1)}; }

#ifndef DYSEG_DEVICE_KERNELS
namespace detail {
template <class Kernel>
void launch_on_cuda(Device /*device*/, Grid /*grid*/, const Kernel& /*kernel*/) {
  fail_in_context("this kernel was compiled without CUDA. Add its file to the build with dyseg_add_ops().");
}
}  // namespace detail
#endif

namespace detail {
/// On a GPU or on meta.
template <class Kernel>
void launch_off_host(Device device, Grid grid, const Kernel& kernel) {
  note_launch(typeid(Kernel));
  if (device.kind == Device::Kind::Cuda) launch_on_cuda(device, grid, kernel);
}
}  // namespace detail

/// Calls kernel(row, column) over the grid. Columns are the inner loop, which vectorises and coalesces.
template <class Kernel>
void for_each(Device device, Grid grid, const Kernel& kernel) {
  if (device.kind != Device::Kind::Cpu) return detail::launch_off_host(device, grid, kernel);
  parallel_for(grid.rows, grid.columns, [&](int64_t begin, int64_t end) {
    const Kernel local = kernel;  // A private copy cannot alias the output, so its fields stay in registers.
    const int64_t columns = grid.columns;
    for (int64_t row = begin; row < end; ++row) {
      DYSEG_INDEPENDENT_ITERATIONS
      for (int64_t column = 0; column < columns; ++column) local(row, column);
    }
  });
}

/// Calls kernel(i) for each i below `count`.
template <class Kernel>
void for_each(Device device, int64_t count, const Kernel& kernel) {
  if (device.kind != Device::Kind::Cpu) {
    return detail::launch_off_host(device, {count, 1}, detail::RowsOnly<Kernel>{kernel});
  }
  // Whole blocks keep each element in the same vector lane, and so at the same rounding, however threads share them.
  constexpr int64_t kBlock = 1024;
  parallel_for((count + kBlock - 1) / kBlock, kBlock, [&](int64_t begin, int64_t end) {
    const Kernel local = kernel;
    const int64_t last = std::min(end * kBlock, count);
    DYSEG_INDEPENDENT_ITERATIONS
    for (int64_t i = begin * kBlock; i < last; ++i) local(i);
  });
}

/// Calls kernel(row, columns) for Ranges of columns that cover the grid: whole rows on the CPU, single columns on a
/// GPU. It is for kernels with loops of their own, inside which the loop over the columns then vectorises.
template <class Kernel>
void for_each_span(Device device, Grid grid, const Kernel& kernel) {
  if (device.kind != Device::Kind::Cpu) return detail::launch_off_host(device, grid, detail::OneColumn<Kernel>{kernel});
  parallel_for(grid.rows, grid.columns, [&](int64_t begin, int64_t end) {
    const Kernel local = kernel;
    for (int64_t row = begin; row < end; ++row) local(row, Range{0, grid.columns});
  });
}

/// Sums kernel(row, column), a Sums<N>, over the rows. The result is [N, columns].
template <class Kernel>
Tensor sum_rows(Device device, Grid grid, const Kernel& kernel) {
  constexpr int kTerms = decltype(kernel(0, 0))::kCount;
  if (device.kind != Device::Kind::Cpu) {
    return detail::sum_rows_in_lanes(
        device, grid, kernel, [&](Grid lanes, const auto& pass) { detail::launch_off_host(device, lanes, pass); });
  }
  return detail::sum_rows_on_host(grid, kTerms, [&](int64_t begin, int64_t end, float* sums) {
    const Kernel local = kernel;
    const int64_t columns = grid.columns;
    for (int64_t row = begin; row < end; ++row) {
      DYSEG_INDEPENDENT_ITERATIONS
      for (int64_t column = 0; column < columns; ++column) {
        const Sums<kTerms> terms = local(row, column);
        for (int k = 0; k < kTerms; ++k) sums[k * columns + column] += terms.value[k];
      }
    }
  });
}

/// Makes each row of `out` a weighted sum of other rows: kernel.sources(row) is a Range, and for each k in it
/// kernel.source(row, k) is a WeightedRow. Pooling, resizing and sums along an axis all have this form.
template <class Kernel>
void mix_rows(Device device, Grid grid, const Kernel& kernel, float* out) {
  if (device.kind != Device::Kind::Cpu) {
    return detail::launch_off_host(device, grid, detail::MixElement<Kernel>{kernel, out, grid.columns});
  }
  parallel_for(grid.rows, grid.columns, [&](int64_t begin, int64_t end) {
    const int64_t columns = grid.columns;
    for (int64_t row = begin; row < end; ++row) {
      float* sum = out + row * columns;
      std::fill_n(sum, columns, 0.0F);
      const Range sources = kernel.sources(row);
      for (int64_t k = sources.begin; k < sources.end; ++k) {
        const WeightedRow source = kernel.source(row, k);
        DYSEG_INDEPENDENT_ITERATIONS
        for (int64_t column = 0; column < columns; ++column) sum[column] += source.weight * source.values[column];
      }
    }
  });
}

}  // namespace dyseg

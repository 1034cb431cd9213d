// The launchers run a kernel, written once as a functor, on any device: with threads and vector instructions on the
// CPU, as a grid on CUDA, and not at all on meta. Calls of one launch must not depend on each other.
// No result depends on the number of threads.
#pragma once

#include <algorithm>

#include <dyseg/framework/launch_detail.h>
#include <dyseg/framework/tensor.h>

#ifdef DYSEG_DEVICE_KERNELS
#include <dyseg/framework/backend/launch.cuh>
#endif

namespace dyseg {

/// Pixels by channels, for a four-axis tensor.
inline Grid pixels_and_channels(const Tensor& x) { return {x.size(0) * x.size(2) * x.size(3), x.size(1)}; }

namespace detail {

#ifndef DYSEG_DEVICE_KERNELS
[[noreturn]] inline void fail_without_cuda() {
  fail_in_context("this kernel was compiled without CUDA. Add its file to the build with dyseg_add_ops().");
}
template <class... Arguments>
void visit_on_cuda(const Arguments&... /*arguments*/) {
  fail_without_cuda();
}
template <class... Arguments>
void sum_on_cuda(const Arguments&... /*arguments*/) {
  fail_without_cuda();
}
template <class Kernel, class Finish>
int64_t resident_sum_blocks(Device /*device*/) {
  fail_without_cuda();
}
#endif

template <class Kernel>
void visit_on_host(Grid grid, const Kernel& kernel) {
  parallel_for(grid.rows, grid.columns, [&](int64_t begin, int64_t end) {
    const Kernel local = kernel;  // A private copy cannot alias the output, so its fields stay in registers.
    const int64_t columns = grid.columns;
    for (int64_t row = begin; row < end; ++row) {
      DYSEG_INDEPENDENT_ITERATIONS
      for (int64_t column = 0; column < columns; column += Kernel::kWidth) local.columns(column)(row);
    }
  });
}

/// On a GPU or on meta.
template <class Kernel>
void visit_off_host(Device device, Grid grid, const Kernel& kernel) {
  if (grid.rows == 0 || grid.columns == 0) return;  // CUDA rejects an empty grid.
  note_launch(typeid(Kernel), lanes_of<Kernel>());
  if (device.kind == Device::Kind::Cuda) visit_on_cuda(device, grid, kernel);
}

template <class Kernel>
void launch_off_host(Device device, Grid grid, const Kernel& kernel) {
  visit_off_host(device, grid, Narrow<Kernel>{kernel});
}

/// Calls finish(column, Sums) after at most two launches. Without atomics, they repeat bit for bit. A row of
/// the grid may be `joined` rows of the result's columns.
template <class Kernel, class Finish>
void sum_in_blocks(Device device, Grid grid, const Kernel& kernel, const Finish& finish, int64_t joined = 1) {
  if (grid.columns == 0) return;
  constexpr int kTerms = kTermsOf<Kernel>;
  constexpr int64_t kBlocksOnMeta = 1024;  // About what a large GPU runs at a time.
  const bool runs = device.kind == Device::Kind::Cuda;
  const Geometry geometry =
      sum_geometry(grid, Kernel::kWidth, runs ? resident_sum_blocks<Kernel, Finish>(device) : kBlocksOnMeta);
  const Grid blocks{geometry.blocks.rows * joined, grid.columns / joined};
  const Tensor partial = blocks.rows == 1 ? Tensor() : empty({blocks.rows, kTerms, blocks.columns}, device);
  float* const unfinished = partial.defined() ? partial.mutable_data() : nullptr;
  note_launch(typeid(Kernel), lanes_of<Kernel>());
  if (runs) sum_on_cuda(device, geometry, grid, kernel, unfinished, finish);
  if (!partial.defined()) return;
  const NarrowTerms<PartialSums<kTerms>> second{{partial.data(), blocks.columns, static_cast<uint32_t>(joined)}};
  note_launch(typeid(second), 1);
  if (runs) sum_on_cuda(device, partial_sum_geometry(blocks), blocks, second, static_cast<float*>(nullptr), finish);
}

template <class Kernel>
Tensor sum_rows_plainly(Device device, Grid grid, const Kernel& kernel) {
  constexpr int kTerms = decltype(kernel(0, 0))::kCount;
  if (device.kind != Device::Kind::Cpu) {
    return sum_rows_in_lanes(device, grid, kernel,
                             [&](Grid lanes, const auto& pass) { launch_off_host(device, lanes, pass); });
  }
  return sum_rows_on_host(grid, kTerms, [&](int64_t begin, int64_t end, float* sums) {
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

}  // namespace detail

/// Calls kernel(row, column) over the grid. Columns are the inner loop, which vectorises and coalesces.
template <class Kernel>
void for_each(Device device, Grid grid, const Kernel& kernel) {
  if (device.kind != Device::Kind::Cpu) return detail::launch_off_host(device, grid, kernel);
  detail::visit_on_host(grid, detail::Narrow<Kernel>{kernel});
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

namespace detail {

/// Calls kernel.at<W>(i) for runs of W elements that cover `count`. On a GPU's tuned path, W is Widest.
template <int Widest, class Kernel>
void for_each_run(Device device, int64_t count, const Kernel& kernel) {
  if (!takes_tuned_path(device)) return for_each(device, count, Singly<Kernel>{kernel});
  visit_off_host(device, {(count + Widest - 1) / Widest, 1}, Runs<Widest, Kernel>{kernel, count});
}

}  // namespace detail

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
  constexpr int kMostTermsInBlocks = 32;  // More would not fit a block's shared memory.
  if constexpr (kTerms <= kMostTermsInBlocks) {
    if (detail::takes_tuned_path(device)) {
      Tensor sums = empty({kTerms, grid.columns}, device);
      detail::sum_in_blocks(device, grid, detail::NarrowTerms<Kernel>{kernel},
                            detail::StoreSums{sums.mutable_data(), grid.columns});
      return sums;
    }
  }
  return detail::sum_rows_plainly(device, grid, kernel);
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

// With launch_rows.cuh, the project's only __global__ code. Include launch.h instead.
#pragma once

#include <dyseg/framework/backend/cuda_stream.h>
#include <dyseg/framework/launch_detail.h>

// The tests compile the kernels for the host, whose compiler cannot read chevrons.
#ifndef DYSEG_LAUNCH
#define DYSEG_LAUNCH(function, blocks, threads, stream, ...) function<<<blocks, threads, 0, stream>>>(__VA_ARGS__)
#endif

namespace dyseg::detail {

/// Threads run along x over the columns, so that they read neighbouring memory, and along y over the rows.
template <class Kernel>
__global__ void __launch_bounds__(kBlockThreads) visit_grid(const Kernel kernel, Grid grid) {
  const int64_t column = (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) * Kernel::kWidth;
  if (column >= grid.columns) return;
  const auto visit = kernel.columns(column);
  const int64_t step = int64_t{gridDim.y} * blockDim.y;
  for (int64_t row = int64_t{blockIdx.y} * blockDim.y + threadIdx.y; row < grid.rows; row += step) visit(row);
}

/// A block sums its share of the rows, in an order that depends on the geometry alone. It hands the result to `finish`
/// if there is no `partial`, and otherwise leaves it in partial[block, term, column].
template <class Kernel, class Finish>
__global__ void __launch_bounds__(kBlockThreads)
    sum_in_block(const Kernel kernel, Grid grid, float* partial, const Finish finish) {
  constexpr int kWidth = Kernel::kWidth;
  constexpr int kTerms = kTermsOf<Kernel>;
  __shared__ InMemory<float, kWidth> packets[kBlockThreads * kTerms];
  auto* const by_thread = reinterpret_cast<float*>(packets);  // [threadIdx.y, term, the block's columns]
  const unsigned block_columns = blockDim.x * kWidth;
  const int64_t first_column = int64_t{blockIdx.x} * block_columns;

  PacketTerms<kTerms, kWidth> own{};
  if (const int64_t column = first_column + threadIdx.x * kWidth; column < grid.columns) {
    const auto terms_of = kernel.columns(column);
    const int64_t step = int64_t{gridDim.y} * blockDim.y;
    // Backwards: what the kernel before wrote last is still in the cache, and the next one starts where this one ends.
    for (int64_t row = grid.rows - 1 - (int64_t{blockIdx.y} * blockDim.y + threadIdx.y); row >= 0; row -= step) {
      const auto terms = terms_of(row);
      DYSEG_UNROLLED
      for (int k = 0; k < kTerms; ++k)
        own.term[k] = by_lane<kWidth>([&](int lane) { return own.term[k][lane] + terms.term[k][lane]; });
    }
  }
  DYSEG_UNROLLED
  for (int k = 0; k < kTerms; ++k)
    store(by_thread + (threadIdx.y * kTerms + k) * block_columns + threadIdx.x * kWidth, own.term[k]);
  __syncthreads();

  const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
  const int64_t column = first_column + thread;
  if (thread >= block_columns || column >= grid.columns) return;
  Sums<kTerms> sums{};
  for (unsigned y = 0; y < blockDim.y; ++y) {
    DYSEG_UNROLLED
    for (int k = 0; k < kTerms; ++k) sums.value[k] += by_thread[(y * kTerms + k) * block_columns + thread];
  }
  if (partial == nullptr) return finish(column, sums);
  StoreSums{partial + int64_t{blockIdx.y} * kTerms * grid.columns, grid.columns}(column, sums);
}

/// How many blocks of Function the device runs at a time. Only this file's own copy of the runtime knows the function.
template <auto Function>
int64_t resident_blocks(Device device) {
  static const int each = [&] {
    int blocks = 0;
    cuda::activate(device);
    cuda::check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, reinterpret_cast<const void*>(Function),
                                                              kBlockThreads, 0),
                "a kernel's occupancy");
    return blocks;
  }();
  return each * multiprocessor_count(device);
}

inline dim3 as_dim3(Grid extents) {
  return {static_cast<unsigned>(extents.columns), static_cast<unsigned>(extents.rows)};
}

template <class Kernel>
void visit_on_cuda(Device device, Grid grid, const Kernel& kernel) {
  const Geometry geometry = visit_geometry(grid, Kernel::kWidth, resident_blocks<visit_grid<Kernel>>(device));
  DYSEG_LAUNCH(visit_grid<Kernel>, as_dim3(geometry.blocks), as_dim3(geometry.threads), cuda::activate(device), kernel,
               grid);
  cuda::check(cudaGetLastError(), "a kernel launch");
}

template <class Kernel, class Finish>
int64_t resident_sum_blocks(Device device) {
  return resident_blocks<sum_in_block<Kernel, Finish>>(device);
}

template <class Kernel, class Finish>
void sum_on_cuda(Device device, Geometry geometry, Grid grid, const Kernel& kernel, float* partial,
                 const Finish& finish) {
  DYSEG_LAUNCH((sum_in_block<Kernel, Finish>), as_dim3(geometry.blocks), as_dim3(geometry.threads),
               cuda::activate(device), kernel, grid, partial, finish);
  cuda::check(cudaGetLastError(), "a kernel launch");
}

}  // namespace dyseg::detail

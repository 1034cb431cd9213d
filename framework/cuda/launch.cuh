// The project's only __global__ code. Include launch.h instead.
#pragma once

#include <dyseg/framework/cuda/stream.h>
#include <dyseg/framework/launch_detail.h>

// The tests compile the kernels for the host, whose compiler cannot read chevrons.
#ifndef DYSEG_LAUNCH
#define DYSEG_LAUNCH(function, blocks, threads, stream, ...) function<<<blocks, threads, 0, stream>>>(__VA_ARGS__)
#endif

namespace dyseg::detail {

/// Threads run along x over the columns, so that they read neighbouring memory, and along y over the rows.
template <class Kernel>
__global__ void visit_grid(Kernel kernel, Grid grid) {
  const int64_t column = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (column >= grid.columns) return;
  const int64_t step = int64_t{gridDim.y} * blockDim.y;
  for (int64_t row = int64_t{blockIdx.y} * blockDim.y + threadIdx.y; row < grid.rows; row += step) kernel(row, column);
}

template <class Kernel>
void launch_on_cuda(Device device, Grid grid, const Kernel& kernel) {
  constexpr int64_t kThreads = 256;
  constexpr int64_t kMostBlocks = 8192;  // Enough to fill a GPU several times. Beyond it, threads take more rows.
  if (grid.rows == 0 || grid.columns == 0) return;  // CUDA rejects an empty grid.
  const int64_t across = std::min(grid.columns, kThreads);
  const int64_t down = kThreads / across;
  const int64_t blocks_across = (grid.columns + across - 1) / across;
  const int64_t blocks_down =
      std::min((grid.rows + down - 1) / down, std::max<int64_t>(kMostBlocks / blocks_across, 1));
  const dim3 blocks(static_cast<unsigned>(blocks_across), static_cast<unsigned>(blocks_down));
  const dim3 threads(static_cast<unsigned>(across), static_cast<unsigned>(down));
  DYSEG_LAUNCH(visit_grid<Kernel>, blocks, threads, cuda::activate(device), kernel, grid);
  cuda::check(cudaGetLastError(), "a kernel launch");
}

}  // namespace dyseg::detail

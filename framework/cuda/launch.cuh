// The project's only __global__ code. Include launch.h instead.
#pragma once

#include <dyseg/framework/cuda/stream.h>
#include <dyseg/framework/launch_detail.h>

namespace dyseg::detail {

template <class Kernel>
__global__ void visit_grid(Kernel kernel, int64_t elements, int64_t columns) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < elements; i += step) {
    const int64_t row = columns == 1 ? i : i / columns;  // A 64-bit division costs more than most kernels.
    kernel(row, i - row * columns);
  }
}

template <class Kernel>
void launch_on_cuda(Device device, Grid grid, const Kernel& kernel) {
  constexpr int kThreads = 256;
  constexpr int64_t kMostBlocks = 1 << 16;
  const int64_t elements = grid.rows * grid.columns;
  if (elements == 0) return;  // CUDA rejects an empty grid.
  const auto blocks = static_cast<unsigned>(std::min((elements + kThreads - 1) / kThreads, kMostBlocks));
  visit_grid<<<blocks, kThreads, 0, cuda::activate(device)>>>(kernel, elements, grid.columns);
  cuda::check(cudaGetLastError(), "a kernel launch");
}

}  // namespace dyseg::detail

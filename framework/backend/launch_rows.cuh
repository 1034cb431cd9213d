// The GPU's side of backend/launch_rows.h. Include that instead.
#pragma once

#include <dyseg/framework/backend/launch.cuh>

namespace dyseg::detail {

/// The threads along x share a row. They are a power of two up to a warp, or else the whole block.
template <int W>
struct RowOfManyThreads {
  static constexpr int kWidth = W;

  template <class Term, class Join>
  __device__ float fold(float first, const Term& term, const Join& join) const {
    float own = first;
    each([&](int64_t c) {
      const Packet<W> terms = term(c);
      DYSEG_UNROLLED
      for (int lane = 0; lane < W; ++lane) own = join(own, terms[lane]);
    });
    for (int gap = (blockDim.x < kWarp ? static_cast<int>(blockDim.x) : kWarp) / 2; gap > 0; gap /= 2)
      own = join(own, __shfl_xor_sync(~0U, own, gap));
    if (blockDim.x <= kWarp) return own;

    __shared__ float by_warp[kBlockThreads / kWarp];
    __syncthreads();  // Every thread has read the last fold's.
    if (threadIdx.x % kWarp == 0) by_warp[threadIdx.x / kWarp] = own;
    __syncthreads();
    float total = first;
    for (const float part : by_warp) total = join(total, part);
    return total;
  }

  template <class Visit>
  __device__ void each(const Visit& visit) const {
    for (int64_t c = int64_t{threadIdx.x} * W; c < columns; c += int64_t{blockDim.x} * W) visit(c);
  }

  __device__ bool leads() const { return threadIdx.x == 0 && columns > 0; }

  int64_t index, columns;
};

template <class Shared>
__global__ void __launch_bounds__(kBlockThreads) share_rows(const Shared shared, Grid grid) {
  const int64_t step = int64_t{gridDim.x} * blockDim.y;
  for (int64_t first = int64_t{blockIdx.x} * blockDim.y; first < grid.rows; first += step) {
    // Threads past the last row get one without columns: the others wait for them in each reduction.
    const int64_t row = first + threadIdx.y;
    shared.kernel(RowOfManyThreads<Shared::kWidth>{row < grid.rows ? row : 0, row < grid.rows ? grid.columns : 0});
  }
}

template <class Shared>
void share_rows_on_cuda(Device device, Grid grid, const Shared& shared) {
  const Geometry geometry = row_geometry(grid, Shared::kWidth, resident_blocks<share_rows<Shared>>(device));
  DYSEG_LAUNCH(share_rows<Shared>, as_dim3(geometry.blocks), as_dim3(geometry.threads), cuda::activate(device), shared,
               grid);
  cuda::check(cudaGetLastError(), "a kernel launch");
}

}  // namespace dyseg::detail

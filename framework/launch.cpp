#include <vector>

#include <omp.h>

#include <dyseg/framework/launch_detail.h>

namespace dyseg {

void parallel_for(int64_t count, int64_t cost, const std::function<void(int64_t, int64_t)>& body) {
  constexpr int64_t kLeastParallelElements = 1 << 14;
  if (count < 2 || count * cost < kLeastParallelElements) return body(0, count);
#pragma omp parallel
  {
    const int64_t threads = omp_get_num_threads();
    const int64_t thread = omp_get_thread_num();
    body(count * thread / threads, count * (thread + 1) / threads);
  }
}

// Short runs of rows are summed in float, which vectorises, and the runs in double, which keeps the error flat.
// The chunks depend on the shape alone, so the result does not depend on the threads.
Tensor detail::sum_rows_on_host(Grid grid, int terms, const std::function<void(int64_t, int64_t, float*)>& add_rows) {
  constexpr int64_t kRun = 32;
  constexpr int64_t kMostChunks = 64;
  const int64_t width = terms * grid.columns;
  const int64_t chunks = std::clamp<int64_t>(grid.rows / (4 * kRun), 1, kMostChunks);
  std::vector<double> totals(chunks * width);
  parallel_for(chunks, grid.rows / chunks * width, [&](int64_t first, int64_t last) {
    std::vector<float> run(width);
    for (int64_t chunk = first; chunk < last; ++chunk) {
      double* total = totals.data() + chunk * width;
      const int64_t end = grid.rows * (chunk + 1) / chunks;
      for (int64_t row = grid.rows * chunk / chunks; row < end; row += kRun) {
        std::fill(run.begin(), run.end(), 0.0F);
        add_rows(row, std::min(row + kRun, end), run.data());
        for (int64_t i = 0; i < width; ++i) total[i] += run[i];
      }
    }
  });
  for (int64_t chunk = 1; chunk < chunks; ++chunk) {
    for (int64_t i = 0; i < width; ++i) totals[i] += totals[chunk * width + i];
  }
  Tensor sums = empty({terms, grid.columns}, Device::cpu());
  std::copy_n(totals.begin(), width, sums.mutable_data());
  return sums;
}

}  // namespace dyseg

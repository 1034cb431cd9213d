#include <atomic>

#include <omp.h>

#include <dyseg/framework/cpu/products/blocks.h>
#include <dyseg/framework/launch_detail.h>

namespace dyseg::cpu {
namespace {

int threads_for(const ProductShape& shape) {
  constexpr int64_t kLeastWorkPerThread = 1 << 16;
  return static_cast<int>(
      std::clamp<int64_t>(shape.rows * shape.columns * shape.depth / kLeastWorkPerThread, 1, thread_count()));
}

}  // namespace

Tasks::Tasks(const ProductShape& shape, ProductShape most)
    : shape_(shape),
      rows_(shape.rows, most.rows),
      columns_(shape.columns, most.columns),
      depths_(shape.depth, most.depth) {
  // Each task prepares its own operands, which costs least if it is square.
  const int64_t threads = threads_for(shape);
  const auto balanced = [&] { return 8 * size() >= 7 * divide_up(size(), threads) * threads; };
  while (!balanced() && std::max(rows_.longest(), columns_.longest()) > kPanel) {
    if (rows_.longest() >= columns_.longest()) {
      rows_ = Pieces(shape.rows, rows_.longest() - kPanel);
    } else {
      columns_ = Pieces(shape.columns, columns_.longest() - kPanel);
    }
  }
}

void Tasks::run(int64_t scratch_floats, const std::function<void(float*, const Next&)>& worker) const {
  const int threads = static_cast<int>(std::min<int64_t>(threads_for(shape_), size()));
  const Tensor scratch = empty({threads, whole_panels(scratch_floats)}, Device::cpu());
  float* const memory = scratch.mutable_data();
  std::atomic<int64_t> unclaimed = 0;
  const Next next = [&](Task& task) {
    const int64_t i = unclaimed++;
    const int64_t chunk = i / rows_.size() / columns_.size();
    task = {rows_[i % rows_.size()], columns_[i / rows_.size() % columns_.size()], depths_[chunk], chunk};
    return i < size();
  };
  // The whole team starts even if some have no work: OpenMP ends the threads that a smaller team leaves out.
#pragma omp parallel if (threads > 1)
  if (const int thread = omp_get_thread_num(); thread < threads) worker(memory + thread * scratch.size(1), next);
}

int64_t chunk_depth(int64_t result_floats, int64_t depth) {
  constexpr int64_t kMostPartialFloats = 1 << 20;
  constexpr int64_t kLeastDepth = 512;
  const int64_t chunks = std::clamp<int64_t>(std::min(kMostPartialFloats / result_floats, depth / kLeastDepth), 1, 64);
  return divide_up(depth, chunks);
}

void add_chunks(const Tensor& partial, float* total) {
  const int64_t chunks = partial.size(0);
  const int64_t count = partial.size(1);
  const float* addends = partial.data();
  parallel_for(count, chunks, [&](int64_t begin, int64_t end) {
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      for (int64_t i = begin; i < end; ++i) total[i] += addends[chunk * count + i];
    }
  });
}

}  // namespace dyseg::cpu

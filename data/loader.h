#pragma once

#include <memory>
#include <string>
#include <vector>

#include <dyseg/data/dataset.h>

namespace dyseg {

/// On the CPU.
struct Batch {
  Tensor images;  ///< [N, C, H, W], for PixelFeed.
  Tensor labels;  ///< int32 [N, H, W].
  std::vector<std::string> files;
};

/// The endless training stream. Each epoch is shuffled and its last partial batch dropped. A batch depends only on the
/// key and the step, so any thread can make any batch, and a run resumes without saved state.
class Batches {
 public:
  /// The ranks share each global batch of `batch_size` times their count.
  Batches(std::shared_ptr<const Dataset> dataset, int64_t batch_size, RandomKey key);

  int64_t per_epoch() const;
  /// This rank's share. `step` counts from 0.
  Batch at(int64_t step) const;
  /// The images of the whole global batch.
  std::vector<std::string> files_at(int64_t step) const;

 private:
  std::vector<int64_t> indices_at(int64_t step) const;

  std::shared_ptr<const Dataset> dataset_;
  int64_t batch_size_;
  RandomKey key_;
};

template <class Item>
class Prefetcher;

/// The batches of steps `begin` up to `end`, made ahead by `workers` threads.
class Loader {
 public:
  Loader(const Batches& batches, int64_t begin, int64_t end, int workers);
  ~Loader();

  Batch next();

 private:
  std::unique_ptr<Prefetcher<Batch>> prefetcher_;
};

}  // namespace dyseg

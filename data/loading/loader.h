#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <dyseg/data/datasets/dataset.h>
#include <dyseg/data/loading/sampler.h>
#include <dyseg/data/transforms/transform.h>

namespace dyseg {

/// On the CPU.
struct Batch {
  Tensor images;              ///< [N, C, H, W], for PixelFeed.
  Tensor labels;              ///< int32, in the layout's batch_shape().
  Tensor strong_images = {};  ///< The same crops with strong changes of colour, if asked for.
};

/// An endless training stream. Unless it is drawn by area, each epoch is shuffled and its last partial batch dropped. A
/// batch depends only on the key and the step, so any thread can make any batch, and a run resumes without saved state.
class Batches {
 public:
  /// The ranks share each global batch of `batch_size` times their count.
  /// With `strong` transforms, those make the strong images, and the others keep their colours. Streams
  /// that differ only in `strong_view` have the same crops, recoloured independently.
  Batches(std::shared_ptr<const Dataset> dataset, int64_t batch_size, RandomKey key,
          std::optional<Transforms> strong = {}, int64_t strong_view = 0, const SamplingFacts& sampling = {});

  int64_t per_epoch() const { return sampler_->per_epoch(); }
  /// This rank's share. `step` counts from 0.
  Batch at(int64_t step) const;
  /// The images of the whole global batch.
  std::vector<std::string> files_at(int64_t step) const;

 private:
  std::shared_ptr<const Dataset> dataset_;
  int64_t batch_size_;
  RandomKey key_;
  std::optional<Transforms> strong_;
  int64_t strong_view_;
  std::shared_ptr<const Sampler> sampler_;
};

template <class Item>
class Prefetcher;

/// A batch of each stream for the steps `begin` up to `end`, made ahead by `workers` threads.
class Loader {
 public:
  Loader(const std::vector<Batches>& streams, int64_t begin, int64_t end, int workers);
  ~Loader();

  std::vector<Batch> next();

 private:
  std::unique_ptr<Prefetcher<std::vector<Batch>>> prefetcher_;
};

/// Takes stacked pixels to a device, and applies there the normalization that the transforms left over.
class PixelFeed {
 public:
  PixelFeed(const Transforms& transforms, int64_t channels, Device device);

  /// Float [N, C, H, W].
  Tensor operator()(const Tensor& pixels) const;

 private:
  Device device_;
  Tensor mean_, deviation_;  // Undefined if the transforms do not end in a normalization.
};

}  // namespace dyseg

#include <numeric>

#include <dyseg/data/loading/loader.h>
#include <dyseg/data/loading/prefetcher.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {

Batches::Batches(std::shared_ptr<const Dataset> dataset, int64_t batch_size, RandomKey key,
                 std::optional<Transforms> strong, int64_t strong_view, const SamplingFacts& sampling)
    : dataset_(std::move(dataset)),
      batch_size_(batch_size),
      key_(key),
      strong_(std::move(strong)),
      strong_view_(strong_view),
      sampler_(std::make_shared<Sampler>(*dataset_, sampling, batch_size * rank_count(), key)) {}

std::vector<std::string> Batches::files_at(int64_t step) const {
  std::vector<std::string> files;
  for (const Draw& draw : sampler_->at(step)) files.push_back(dataset_->files(draw.index).image);
  return files;
}

Batch Batches::at(int64_t step) const {
  const std::vector<Draw> draws = sampler_->at(step);
  const int64_t first = rank() * batch_size_;
  std::vector<cv::Mat> images;
  std::vector<cv::Mat> labels;
  std::vector<cv::Mat> strong_images;
  for (int64_t position = first; position < first + batch_size_; ++position) {
    const RandomKey key = key_.derive("sample").derive(step).derive(position);
    Sample sample = dataset_->load_for_training(
        draws[position].index, key, strong_ ? Recoloring::Skipped : Recoloring::Applied, draws[position].focus);
    // A window on a larger image would keep all of that alive.
    const auto own = [](const cv::Mat& pixels) { return pixels.isSubmatrix() ? pixels.clone() : pixels; };
    images.push_back(own(sample.image));
    labels.push_back(own(sample.label));
    if (sample.image.size() != images[0].size()) {
      throw InputError(
          "one batch holds {} at {} x {} and {} at {} x {}. Add RandomPaddingCrop or Resize to the transforms.",
          dataset_->files(draws[first].index).image, images[0].cols, images[0].rows,
          dataset_->files(draws[position].index).image, sample.image.cols, sample.image.rows);
    }
    if (!strong_) continue;
    strong_->apply(sample, strong_view_ == 0 ? key.derive("strong") : key.derive("strong").derive(strong_view_));
    strong_images.push_back(own(sample.image));
  }
  return {stack_images(images),
          stack_labels(labels, dataset_->facts().coding.layout->batch_shape(batch_size_, plane_of(labels[0]))),
          strong_ ? stack_images(strong_images) : Tensor()};
}

Loader::Loader(const std::vector<Batches>& streams, int64_t begin, int64_t end, int workers)
    : prefetcher_(std::make_unique<Prefetcher<std::vector<Batch>>>(begin, end, workers, [streams](int64_t step) {
        std::vector<Batch> batches;
        batches.reserve(streams.size());
        for (const Batches& stream : streams) batches.push_back(stream.at(step));
        return batches;
      })) {}

Loader::~Loader() = default;

std::vector<Batch> Loader::next() { return prefetcher_->next(); }

PixelFeed::PixelFeed(const Transforms& transforms, int64_t channels, Device device) : device_(device) {
  if (const auto normalization = transforms.final_normalization(channels)) {
    mean_ = from_vector({channels}, normalization->mean, device);
    deviation_ = from_vector({channels}, normalization->deviation, device);
  }
}

Tensor PixelFeed::operator()(const Tensor& pixels) const {
  const Tensor moved = pixels.to(device_);
  return mean_.defined() ? normalize_pixels(moved, mean_, deviation_) : cast(moved, DType::Float32);
}

}  // namespace dyseg

#include <numeric>

#include <dyseg/data/loader.h>
#include <dyseg/data/prefetcher.h>

namespace dyseg {

Batches::Batches(std::shared_ptr<const Dataset> dataset, int64_t batch_size, RandomKey key)
    : dataset_(std::move(dataset)), batch_size_(batch_size), key_(key) {
  if (batch_size < 1 || batch_size > dataset_->size()) {
    throw InputError("batch_size is {}, but the training set has {} images. Lower it.", batch_size, dataset_->size());
  }
}

Batch Batches::at(int64_t step) const {
  std::vector<int64_t> order(dataset_->size());
  std::iota(order.begin(), order.end(), 0);
  RandomStream(key_.derive("order").derive(step / per_epoch())).shuffle(order);

  Batch batch;
  std::vector<cv::Mat> images;
  for (int64_t position = 0; position < batch_size_; ++position) {
    const int64_t index = order[step % per_epoch() * batch_size_ + position];
    const Sample sample = dataset_->load_for_training(index, key_.derive("sample").derive(step).derive(position));
    const cv::Size size = sample.image.size();
    batch.files.push_back(dataset_->files(index).image);
    images.push_back(sample.image);
    if (size != images[0].size()) {
      throw InputError(
          "one batch holds {} at {} x {} and {} at {} x {}. Add RandomPaddingCrop or Resize to the transforms.",
          batch.files[0], images[0].cols, images[0].rows, batch.files.back(), size.width, size.height);
    }
    if (position == 0) batch.labels = empty({batch_size_, size.height, size.width}, Device::cpu(), DType::Int32);
    int32_t* labels = batch.labels.mutable_data<int32_t>() + position * batch.labels.shape().stride(0);
    sample.label.convertTo(cv::Mat(size, CV_32S, labels), CV_32S);
  }
  batch.images = stack_images(images);
  return batch;
}

Loader::Loader(const Batches& batches, int64_t begin, int64_t end, int workers)
    : prefetcher_(std::make_unique<Prefetcher<Batch>>(begin, end, workers,
                                                      [batches](int64_t step) { return batches.at(step); })) {}

Loader::~Loader() = default;

Batch Loader::next() { return prefetcher_->next(); }

}  // namespace dyseg

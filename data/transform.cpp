#include <mutex>

#include <opencv2/core/utility.hpp>

#include <dyseg/data/transform.h>
#include <dyseg/framework/registry.h>

namespace dyseg {

cv::Mat as_float(const cv::Mat& image) {
  if (image.depth() == CV_32F) return image;
  cv::Mat converted;
  image.convertTo(converted, CV_32F);
  return converted;
}

Tensor stack_images(const std::vector<cv::Mat>& images) {
  const cv::Mat& first = images.at(0);
  Tensor batch = empty({std::ssize(images), first.channels(), first.rows, first.cols}, Device::cpu());
  float* out = batch.mutable_data();
  for (const cv::Mat& image : images) {
    DYSEG_CHECK(image.size() == first.size() && image.channels() == first.channels(), "the images differ in size");
    // OpenCV's layout is ours, so a matrix can stand on the tensor's memory.
    image.convertTo(cv::Mat(image.size(), CV_32FC(image.channels()), out), CV_32F);
    out += batch.shape().stride(0);
  }
  return batch;
}

Transforms::Transforms(const Value& list) : config_(list) {
  // Samples are the unit of parallel work. A pool inside OpenCV would only compete with the model's threads.
  static std::once_flag once;
  std::call_once(once, [] { cv::setNumThreads(0); });
  for (const Value& config : list.as_list()) steps_.push_back(build<Transform>(config));
}

void Transforms::require_fit_for_evaluation() const {
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (steps_[i]->training_only()) {
      const Value& config = config_.as_list()[i];
      config.fail("{} is random, so results would not repeat or match the image. Use it for training only.",
                  config["type"].as_text());
    }
  }
}

Value Transforms::evaluation_part() const {
  Value list = Value::list();
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (!steps_[i]->training_only()) list.children().push_back(config_.as_list()[i]);
  }
  return list;
}

void Transforms::apply(Sample& sample, RandomKey key) const {
  for (int64_t i = 0; i < std::ssize(steps_); ++i) {
    RandomStream random(key.derive(i));
    steps_[i]->apply(sample, random);
  }
}

}  // namespace dyseg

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
  const bool bytes = std::all_of(images.begin(), images.end(), [](const cv::Mat& m) { return m.depth() == CV_8U; });
  const int depth = bytes ? CV_8U : CV_32F;
  Tensor batch = empty({std::ssize(images), first.channels(), first.rows, first.cols}, Device::cpu(),
                       bytes ? DType::UInt8 : DType::Float32);
  auto* out = static_cast<uint8_t*>(batch.mutable_raw());
  for (const cv::Mat& image : images) {
    DYSEG_CHECK(image.size() == first.size() && image.channels() == first.channels(), "the images differ in size");
    // OpenCV's layout is ours, so a matrix can stand on the tensor's memory.
    image.convertTo(cv::Mat(image.size(), CV_MAKETYPE(depth, image.channels()), out), depth);
    out += batch.bytes() / images.size();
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

void Transforms::apply_first(size_t count, Sample& sample, RandomKey key) const {
  using enum Transform::Reads;
  for (auto step = steps_.begin(); step != steps_.begin() + static_cast<int64_t>(count); ++step) {
    const auto reader = std::find_if(step, steps_.end(), [](const auto& later) { return later->reads() != Nothing; });
    sample.fractions_matter = reader == steps_.end() || (*reader)->reads() == Fractions;
    RandomStream random(key.derive(step - steps_.begin()));
    (*step)->apply(sample, random);
  }
}

void Transforms::apply(Sample& sample, RandomKey key) const { apply_first(steps_.size(), sample, key); }

void Transforms::apply_before_normalization(Sample& sample, RandomKey key) const {
  apply_first(steps_.size() - (final_normalization(sample.image.channels()) ? 1 : 0), sample, key);
}

std::optional<Normalization> Transforms::final_normalization(int64_t channels) const {
  return steps_.empty() ? std::nullopt : steps_.back()->as_normalization(channels);
}

}  // namespace dyseg

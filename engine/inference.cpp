#include <algorithm>
#include <cmath>

#include <dyseg/data/pixel_feed.h>
#include <dyseg/engine/inference.h>
#include <dyseg/framework/options.h>

namespace dyseg {
namespace {

std::vector<Option> declared_options() {
  using enum Option::Type;
  return {Option("is_slide", Boolean, "run on overlapping windows").by_default(false),
          Option("crop_size", Size, "the window").optional(),
          Option("stride", Size, "from one window to the next; by default two thirds of the window").optional(),
          Option("aug_eval", Boolean, "average over scales and flips").by_default(false),
          Option("scales", Numbers, "with aug_eval").by_default(1.0).within(0.01, 16),
          Option("flip_horizontal", Boolean, "with aug_eval").by_default(false),
          Option("flip_vertical", Boolean, "with aug_eval").by_default(false)};
}

Tensor run_whole(const Model& model, const Tensor& image) { return (*model.network)(image).front().full_size(); }

/// 1 / (the number of windows over each position), shaped to broadcast.
Tensor shares(const std::vector<int64_t>& starts, int64_t length, const Shape& shape, Device device) {
  std::vector<float> values(shape.count());
  for (const int64_t start : starts) std::for_each_n(values.begin() + start, length, [](float& count) { ++count; });
  for (float& value : values) value = 1 / value;
  return from_vector(shape, values, device);
}

Tensor run_sliding(const Model& model, const Tensor& image, const InferenceOptions& options) {
  const auto [height, width] = image.plane();
  const Size2 window{std::min(height, options.crop_size.height), std::min(width, options.crop_size.width)};
  const auto tops = window_starts(height, window.height, options.stride.height);
  const auto lefts = window_starts(width, window.width, options.stride.width);
  const Tensor row_shares = shares(tops, window.height, {1, 1, height, 1}, model.device);
  const Tensor column_shares = shares(lefts, window.width, {1, 1, 1, width}, model.device);
  Tensor logits = zeros({1, model.network->num_classes(), height, width}, model.device);
  for (const int64_t top : tops) {
    for (const int64_t left : lefts) {
      const Tensor share =
          crop(row_shares, {top, 0}, {window.height, 1}) * crop(column_shares, {0, left}, {1, window.width});
      add_patch(logits, run_whole(model, crop(image, {top, left}, window)) * share, {top, left});
    }
  }
  return logits;
}

Tensor resized(const Tensor& x, Size2 size) { return x.plane() == size ? x : resize(x, size); }

Tensor flipped(Tensor x, const std::vector<int>& axes) {
  for (const int axis : axes) x = flip(x, axis);
  return x;
}

Tensor run_augmented(const Model& model, const Tensor& image, const InferenceOptions& options) {
  std::vector<std::vector<int>> flips{{}};
  if (options.flip_horizontal) flips.push_back({3});
  if (options.flip_vertical) flips.push_back({2});
  if (options.flip_horizontal && options.flip_vertical) flips.push_back({2, 3});
  Tensor total;
  for (const double scale : options.scales) {
    const auto side = [&](int64_t length) {
      return std::max<int64_t>(1, std::llround(static_cast<double>(length) * scale));
    };
    const Tensor scaled = resized(image, {side(image.size(2)), side(image.size(3))});
    for (const auto& axes : flips) {
      const Tensor view = flipped(scaled, axes);
      const Tensor logits = resized(
          flipped(options.is_slide ? run_sliding(model, view, options) : run_whole(model, view), axes), image.plane());
      total = total.defined() ? total + logits : logits;
    }
  }
  const size_t views = options.scales.size() * flips.size();
  return views == 1 ? total : total / static_cast<float>(views);
}

}  // namespace

InferenceOptions::InferenceOptions(const Value& test_config) {
  const Options options("test_config", declared_options(), test_config);
  if (options.boolean("aug_eval")) {
    scales = options.numbers("scales");
    flip_horizontal = options.boolean("flip_horizontal");
    flip_vertical = options.boolean("flip_vertical");
  }
  is_slide = options.boolean("is_slide");
  if (!is_slide) return;
  if (!options.has("crop_size"))
    options["is_slide"].fail("a sliding window needs a crop_size, such as --crop_size 512 512");
  crop_size = options.size("crop_size");
  stride = options.has("stride") ? options.size("stride")
                                 : Size2((2 * crop_size.height + 1) / 3, (2 * crop_size.width + 1) / 3);
  if (stride.height > crop_size.height || stride.width > crop_size.width) {
    options["stride"].fail("{} is larger than crop_size {}, which would leave gaps", options["stride"].to_json(),
                           options["crop_size"].to_json());
  }
}

std::vector<int64_t> window_starts(int64_t extent, int64_t crop, int64_t stride) {
  std::vector<int64_t> starts;
  for (int64_t start = 0; start + crop < extent; start += stride) starts.push_back(start);
  starts.push_back(std::max<int64_t>(extent - crop, 0));
  return starts;
}

Logits predict_logits(const Model& model, const Sample& sample, const InferenceOptions& options) {
  DYSEG_CHECK(!model.network->training(), "predict_logits needs the network in evaluation mode");
  const NoGrad no_grad;
  const Tensor image =
      PixelFeed(Transforms(model.card.transforms), sample.image.channels(), model.device)(stack_images({sample.image}));
  const bool one_view = options.scales == std::vector{1.0} && !options.flip_horizontal && !options.flip_vertical;
  if (one_view && !options.is_slide && sample.changes.empty()) return (*model.network)(image).front();
  Tensor logits = run_augmented(model, image, options);
  for (auto change = sample.changes.rbegin(); change != sample.changes.rend(); ++change) {
    logits =
        change->kind == SizeChange::Kind::Padded ? crop(logits, 0, change->before) : resized(logits, change->before);
  }
  return {logits, logits};
}

cv::Mat to_class_ids(const Logits& logits) {
  const Tensor labels = argmax(logits).to(Device::cpu());
  cv::Mat ids;
  cv::Mat(static_cast<int>(labels.size(1)), static_cast<int>(labels.size(2)), CV_32S, labels.mutable_raw())
      .convertTo(ids, CV_16U);
  return ids;
}

}  // namespace dyseg

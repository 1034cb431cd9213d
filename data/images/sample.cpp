#include <algorithm>
#include <cmath>
#include <cstring>

#include <dyseg/data/images/color.h>
#include <dyseg/data/images/sample.h>

namespace dyseg {
namespace {

/// Where an output position samples: between `first` and the next, clamped at the edges.
struct Tap {
  Tap(int64_t position, int64_t in, int64_t out) {
    const double at = (static_cast<double>(position) + 0.5) * static_cast<double>(in) / static_cast<double>(out) - 0.5;
    const double inside = std::clamp(at, 0.0, static_cast<double>(in - 1));
    first = static_cast<int>(inside);
    next_weight = static_cast<float>(inside - first);
  }

  int first;
  float next_weight;
};

template <class Value>
void blend_rows(const cv::Mat& image, cv::Point first, float weight, size_t count, float* blended) {
  const auto* above = image.ptr<Value>(first.y, first.x);
  const auto* below = image.ptr<Value>(std::min(first.y + 1, image.rows - 1), first.x);
  for (size_t i = 0; i < count; ++i) blended[i] = above[i] + weight * (static_cast<float>(below[i]) - above[i]);
}

/// Ours, because OpenCV cannot compute only a window of a resized image.
cv::Mat resize_window(const cv::Mat& image, const Part& held, Size2 size, const Box& window, int depth) {
  using Four [[gnu::vector_size(16), gnu::aligned(4), gnu::may_alias]] = float;
  const size_t channels = image.channels();
  std::vector<Tap> columns;
  columns.reserve(window.width);
  for (int64_t x = window.left; x < window.right(); ++x) columns.emplace_back(x, held.whole.width, size.width);
  const int left = columns.front().first;
  const cv::Rect source = to_cv(held.box);
  const size_t span = (std::min(columns.back().first + 2, source.br().x) - left) * channels;
  // Four channels go at once, so both rows have room to overrun. Each pixel overwrites what the last one spilt.
  std::vector<float> blended(span + channels + 4);
  std::vector<float> row(window.width * channels + 4);
  cv::Mat result(to_cv(window.size()), CV_MAKETYPE(depth, image.channels()));
  for (int y = 0; y < result.rows; ++y) {
    const Tap down(window.top + y, held.whole.height, size.height);
    const auto blend = image.depth() == CV_8U ? blend_rows<uint8_t> : blend_rows<float>;
    blend(image, cv::Point(left, down.first) - source.tl(), down.next_weight, span, blended.data());
    float* out = row.data();
    for (const Tap& tap : columns) {
      const float* in = blended.data() + (tap.first - left) * channels;
      for (size_t c = 0; c < channels; c += 4) {
        const Four near = *reinterpret_cast<const Four*>(in + c);
        *reinterpret_cast<Four*>(out + c) =
            near + tap.next_weight * (*reinterpret_cast<const Four*>(in + channels + c) - near);
      }
      out += channels;
    }
    depth == CV_8U ? truncate_to_bytes(row.data(), row.size() - 4, result.ptr(y))
                   : static_cast<void>(std::copy(row.begin(), row.end() - 4, result.ptr<float>(y)));
  }
  return result;
}

/// OpenCV's rule, with its rounding.
int nearest(int64_t position, int64_t in, int64_t out) {
  const double step = 1 / (static_cast<double>(out) / static_cast<double>(in));
  return std::min(static_cast<int>(static_cast<double>(position) * step), static_cast<int>(in) - 1);
}

cv::Mat label_window(const cv::Mat& label, const Part& held, Size2 size, const Box& window) {
  if (label.empty()) return {};
  if (size == held.whole) return label(to_cv(window.relative_to(held.box)));
  const cv::Point corner = to_cv(held.box).tl();
  std::vector<int> columns(window.width);
  for (int64_t x = 0; x < window.width; ++x)
    columns[x] = nearest(window.left + x, held.whole.width, size.width) - corner.x;
  cv::Mat result(to_cv(window.size()), label.type());
  const int64_t channels = label.channels();
  for (int y = 0; y < result.rows; ++y) {
    const auto* in = label.ptr<uint16_t>(nearest(window.top + y, held.whole.height, size.height) - corner.y);
    auto* out = result.ptr<uint16_t>(y);
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t x = 0; x < window.width; ++x) out[x * channels + c] = in[columns[x] * channels + c];
    }
  }
  return result;
}

/// What a window of the resized image and label is made from.
Box source_of(const Box& window, Size2 whole, Size2 size) {
  if (size == whole) return window;
  const auto first = [](int64_t at, int64_t in, int64_t out) {
    return std::min(Tap(at, in, out).first, nearest(at, in, out));
  };
  const auto end = [](int64_t at, int64_t in, int64_t out) {
    return std::max(Tap(at, in, out).first + 2, nearest(at, in, out) + 1);
  };
  return Box::between(
             {first(window.top, whole.height, size.height), first(window.left, whole.width, size.width)},
             {end(window.bottom() - 1, whole.height, size.height), end(window.right() - 1, whole.width, size.width)}) &
         Box::of(whole);
}

}  // namespace

cv::Mat Sample::label_in(const Box& window) const {
  if (!unread) return label_window(label, Part::all_of(plane_of(label)), size(), window);
  Sample part = *this;
  part.cut(window);
  return part.label;
}

void Sample::cut(const Box& window) {
  const Size2 resized = size();
  const Part held =
      unread ? Part{source_of(window, unread->size, resized), unread->size} : Part::all_of(plane_of(image));
  if (unread) {
    const Sample read = unread->read(held.box);
    image = read.image;
    label = read.label;
  }
  label = label_window(label, held, resized, window);
  image = resized == held.whole ? image(to_cv(window.relative_to(held.box)))
                                : resize_window(image, held, resized, window, fractions_matter ? CV_32F : CV_8U);
  pending_size.reset();
  unread.reset();
  focus.reset();
}

cv::Mat as_float(const cv::Mat& image) {
  if (image.depth() == CV_32F) return image;
  cv::Mat converted;
  image.convertTo(converted, CV_32F);
  return converted;
}

cv::Mat transposed(const cv::Mat& pixels) {
  cv::Mat swapped(pixels.cols, pixels.rows, pixels.type());
  for (int y = 0; y < pixels.rows; ++y) pixels.row(y).reshape(0, pixels.cols).copyTo(swapped.col(y));
  return swapped;
}

uint64_t hash_rows(uint64_t earlier, const cv::Mat& rows) {
  for (int y = 0; y < rows.rows; ++y)
    earlier = earlier * 1'000'003 + std::hash<std::string_view>()({rows.ptr<char>(y), rows.cols * rows.elemSize()});
  return earlier;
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

Tensor stack_labels(const std::vector<cv::Mat>& labels, const Shape& shape) {
  const cv::Size size = labels.at(0).size();
  const int channels = labels[0].channels();
  DYSEG_CHECK(shape.count() == std::ssize(labels) * channels * size.area(), "the labels do not fill {}", shape);
  Tensor batch = empty(shape, Device::cpu(), DType::Int32);
  auto* out = batch.mutable_data<int32_t>();
  for (const cv::Mat& label : labels) {
    DYSEG_CHECK(label.size() == size, "the labels differ in size");
    label.convertTo(cv::Mat(size, CV_32SC(channels), out), CV_32S);
    out += label.total() * channels;
  }
  return batch;
}

void copy_labels(const Tensor& labels, const cv::Mat& ids) {
  const Tensor on_host = labels.to(Device::cpu());
  cv::Mat(ids.size(), CV_32S, on_host.mutable_raw()).convertTo(ids, CV_16U);
}

}  // namespace dyseg

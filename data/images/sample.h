#pragma once

#include <functional>
#include <optional>
#include <vector>

#include <opencv2/core/mat.hpp>

#include <dyseg/framework/box.h>
#include <dyseg/framework/tensor.h>

namespace dyseg {

/// A change of geometry that evaluation takes back, on the logits.
struct SizeChange {
  enum class Kind { Resized, Padded };
  Kind kind;
  Size2 before;
};

struct Sample {
  /// Files that are left unread until a crop says which part is wanted.
  struct Unread {
    Size2 size;
    std::function<Sample(const Box&)> read;
  };

  cv::Mat image;       ///< 8-bit, or float once a transform needs fractions.
  cv::Mat label = {};  ///< In its LabelLayout, or empty.
  std::vector<SizeChange> changes = {};
  bool fractions_matter = true;  ///< False while the next transform that reads values would truncate them anyway.
  std::optional<Size2> pending_size = {};  ///< A bilinear resize that is put off, because a crop may spare most of it.
  bool deep = false;  ///< The file had more than bytes can hold, so nothing may cut its values down to those.
  std::optional<Unread> unread = {};      ///< Then the image has a type, but no pixels.
  std::optional<cv::Point2d> focus = {};  ///< What a crop should hold, in shares of the width and the height.

  /// With any pending resize.
  Size2 size() const { return pending_size.value_or(unread ? unread->size : Size2(image.rows, image.cols)); }
  /// A window of the label, with any pending resize.
  cv::Mat label_in(const Box& window) const;
  /// Keeps only `window`, and carries out any pending resize there.
  void cut(const Box& window);
  void settle() { cut(Box::of(size())); }
};

inline Size2 plane_of(const cv::Mat& pixels) { return {pixels.rows, pixels.cols}; }
inline cv::Size to_cv(Size2 size) { return {static_cast<int>(size.width), static_cast<int>(size.height)}; }
inline cv::Rect to_cv(const Box& box) {
  return {{static_cast<int>(box.left), static_cast<int>(box.top)}, to_cv(box.size())};
}
cv::Mat as_float(const cv::Mat& image);
/// Unlike OpenCV's, it takes any number of channels.
cv::Mat transposed(const cv::Mat& pixels);
/// Carries the hash of an image's earlier rows on.
uint64_t hash_rows(uint64_t earlier, const cv::Mat& rows);

/// [N, C, H, W] on the CPU, from images of one size: uint8 if they all are, else float.
Tensor stack_images(const std::vector<cv::Mat>& images);
/// int32 on the CPU. `shape` is the layout's batch_shape().
Tensor stack_labels(const std::vector<cv::Mat>& labels, const Shape& shape);

/// From int32 [1, H, W] on any device into 16-bit `ids` of that size.
void copy_labels(const Tensor& labels, const cv::Mat& ids);

}  // namespace dyseg

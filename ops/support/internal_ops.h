// Ops that only the built-in layers and the engine call: forms for a part of a plane, and bookkeeping.
#pragma once

#include <functional>
#include <optional>

#include <dyseg/framework/box.h>
#include <dyseg/ops/fused.h>
#include <dyseg/ops/ops.h>

namespace dyseg {

/// A 3 x 3 convolution with padding 1 of concat({x, resize_like(levels[0], x), ...}), which enlarges no level.
/// If x is only `part` of the plane, so is the result, but for its outermost pixels where the plane goes on.
Tensor pyramid_conv2d(const Tensor& x, const std::vector<Tensor>& levels, const Tensor& weight, const Tensor& bias,
                      bool align_corners = false, const std::optional<Part>& part = {});
/// The same, and batch norm with the running statistics. Under NoGrad on a GPU's tuned path, the convolution does both.
Tensor pyramid_conv2d_and_norm(const Tensor& x, const std::vector<Tensor>& levels, const Tensor& weight,
                               const Tensor& bias, bool align_corners, const std::optional<Part>& part,
                               const BatchNormTensors& tensors, float epsilon, bool relu);
/// batch_norm(conv2d(...)) with the running statistics. Under NoGrad, the convolution does it all.
Tensor conv2d_and_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options,
                       const BatchNormTensors& tensors, float epsilon, const NormTail& tail = {});

/// The gradient of an operand of `shape` that was broadcast: the sum of its copies' gradients, as `dtype`.
Tensor sum_to(const Shape& shape, DType dtype, const Tensor& gradient);

/// The box of a plane of size `from` that resizing reads in order to give the part `to`.
Box resize_source(Size2 from, const Part& to, bool align_corners = false);
/// The part `to` of a resized plane. x is the part `from` of the original, and covers resize_source().
Tensor resize_part(const Tensor& x, const Part& from, const Part& to, bool align_corners = false);

// Up to count_classes(), these have no gradient.

/// Over N, H and W, as float32 [C].
Tensor sum_pixels(const Tensor& x);
/// For each run of `columns` stored elements, the sum of a, or of a b if there is a b. It is a float32 vector.
Tensor sum_runs(const Tensor& a, const Tensor& b, int64_t columns);
/// Adds `patch` to the window of `canvas` at `corner`, in place and outside the graph.
void add_patch(const Tensor& canvas, const Tensor& patch, Size2 corner);
/// (pixels / 255 - mean) / deviation, from uint8 or float32 pixels. The other two are [C].
Tensor normalize_pixels(const Tensor& pixels, const Tensor& mean, const Tensor& deviation);
/// softmax(logits)[label] as [N, H, W], and 0 where a label is out of range.
Tensor label_probability(const Tensor& logits, const Tensor& labels);

/// Writes the pixels of `small`, a nearest-pixel copy of a plane of labels, that come from `part` of it.
void sample_labels(const Tensor& small, const Tensor& labels, const Part& part);

/// A window of another sample of the batch.
struct Patch {
  int64_t source;
  Box window;
};
/// Images or labels, where sample n shows patches[n] in that patch's window. They are live values.
Tensor cut_mix(const Tensor& x, const std::function<std::vector<Patch>()>& draw_patches);

/// Adds 1 to counts[label, prediction], an int64 [classes, classes], at each pixel whose label is a class.
void count_confusion(const Tensor& counts, const Tensor& labels, const Tensor& predictions);
/// Adds to the rows of `totals`, an int64 [3, classes], each class's labels, predictions, and pixels where both agree.
/// Pixels whose label is no class, or is `ignore_index`, do not count.
void count_classes(const Tensor& totals, const Tensor& labels, const Tensor& predictions, int64_t ignore_index);

/// How many pixels each one attends to; 0 if the call is of another op.
int64_t attended_keys(const OpCall& call);

/// Float [N, 1, H, W]: 1 where the label is not `ignore_index`, else 0.
Tensor counted_pixels(const Tensor& labels, int32_t ignore_index);

/// `labels`, ignored wherever the uint8 mask `kept` is 0.
Tensor labels_where(const Tensor& kept, const Tensor& labels, int32_t ignore_index);

/// A mean over the counted pixels of one or more maps, and of all ranks. Of no pixels it is zero.
class PixelMean {
 public:
  /// Both have one shape.
  PixelMean& add(const Tensor& values, const Tensor& counted);
  Tensor value() const;

 private:
  Tensor total_, count_;
};

}  // namespace dyseg

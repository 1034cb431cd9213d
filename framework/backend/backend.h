// All that differs between devices, the launchers aside. Ops check shapes and allocate results; a back end computes.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <dyseg/framework/backend/epilogue.h>
#include <dyseg/framework/memory/allocator.h>
#include <dyseg/framework/memory/observer.h>
#include <dyseg/framework/tensor.h>

namespace dyseg {

/// y = softmax(scale q k') v, for each image and head. The tensors are [N, C, H, W], of one type, and a pixel is a
/// token.
struct Attention {
  /// As many channels of a tensor as y has. So one product's result can hold several of q, k and v.
  struct Channels {
    int64_t pitch() const { return tensor.size(1); }
    int64_t tokens() const { return tensor.plane().area(); }

    Tensor tensor = {};
    int64_t first = 0;
  };

  Channels q, k, v;
  Tensor y;
  Tensor log_sums;  ///< Float32 [N, heads, queries]: the log of each softmax's divisor, for backward.
  float scale;
  /// With these it stands for the backward pass. Each gradient lies in its tensor as its input does.
  Tensor dy = {};
  Channels dq = {}, dk = {}, dv = {};
  /// Int32 [N]. With these, a fused forward pass reads only so many tokens, and the rest is padding.
  Tensor real_queries = {}, real_keys = {};

  bool is_backward() const { return dy.defined(); }
  int64_t images() const { return y.size(0); }
  int64_t heads() const { return log_sums.size(1); }
  int64_t depth() const { return y.size(1) / heads(); }
  int64_t queries() const { return q.tokens(); }
  int64_t keys() const { return k.tokens(); }

  /// Whether a GPU with these options asks cuDNN for it.
  bool suits_cudnn(const ComputeOptions& options) const {
    // The backward pass sums dq in any order, although its engines carry no such note.
    return options.path != GpuPath::Plain && y.dtype() == DType::BFloat16 &&
           !(is_backward() && options.deterministic) && depth() % 8 == 0 && depth() <= 128;
  }
  /// What cuDNN's engine may take besides. Some engines would keep all the scores.
  int64_t most_workspace_bytes() const { return (1 << 20) + 8 * images() * (queries() + keys()) * y.size(1); }
};

/// A row-major window on a tensor's memory, read as it is or transposed. It may stand for a batch of such windows.
struct Matrix {
  /// `count` windows, each `step` elements after the one before.
  struct Repeat {
    int64_t count = 1, step = 0;
  };

  /// The tensor in storage order, with `columns` elements a row.
  static Matrix over(const Tensor& values, int64_t columns) {
    return {values, values.count() / columns, columns, columns};
  }
  /// Pixels by channels, for a four-axis tensor. A two-axis one is a matrix already.
  static Matrix over(const Tensor& values) { return over(values, values.size(1)); }

  Matrix transpose() const { return {values, columns, rows, pitch, offset, !transposed, outer, inner}; }
  Matrix with_rows(int64_t first, int64_t count) const {
    return {values, count, columns, pitch, offset + first * (transposed ? 1 : pitch), transposed, outer, inner};
  }
  Matrix with_columns(int64_t first, int64_t count) const { return transpose().with_rows(first, count).transpose(); }
  /// Two levels serve the heads of each image.
  Matrix repeated(Repeat by_image, Repeat by_head) const {
    return {values, rows, columns, pitch, offset, transposed, by_image, by_head};
  }
  Matrix repeated(Repeat by_image) const { return repeated(by_image, {1, 0}); }

  int64_t batch() const { return outer.count * inner.count; }
  int64_t offset_of(int64_t i) const { return offset + i / inner.count * outer.step + i % inner.count * inner.step; }
  Matrix at(int64_t i) const { return {values, rows, columns, pitch, offset_of(i), transposed}; }
  /// From each window to the next, if that is always the same.
  std::optional<int64_t> even_step() const {
    if (inner.count == 1) return outer.step;
    return outer.count == 1 || outer.step == inner.count * inner.step ? std::optional(inner.step) : std::nullopt;
  }

  const float* data() const { return values.data() + offset; }
  float* mutable_data() const { return values.mutable_data() + offset; }

  Tensor values;
  int64_t rows, columns;  ///< As it is read.
  int64_t pitch;          ///< Between stored rows.
  int64_t offset = 0;
  bool transposed = false;
  Repeat outer = {}, inner = {};
};

enum class Transfer { FromHost, ToHost, WithinDevice };

/// Cross-correlation of x [N, C, H, W] with w [K, C / groups, R, S] into y [N, K, P, Q].
struct Convolution {
  enum class Pass { Forward, DataGradient, WeightGradient };
  using Key = std::array<int64_t, 18>;

  /// Equal keys can share a plan.
  Key key(Pass pass) const;
  /// At the bottom and right: `padding`, or more if y's size calls for it.
  Size2 end_padding() const;

  Shape x, w, y;
  Size2 stride, padding, dilation;
  int64_t groups;
};

/// Batch norm over x [N, C, H, W] with the batch's own statistics. All vectors are [C].
struct BatchNormTraining {
  Tensor x, scale;
  Tensor statistics;  ///< [2, C]: written by forward for backward, in a form that the back end chooses.
  float epsilon;
};

/// running = momentum * running + (1 - momentum) * batch, with the unbiased variance.
struct RunningStatistics {
  Tensor mean, variance;
  float momentum;
};

/// Where a graph finds what the host sends for each launch. Both places are on the device, and `bytes` long.
struct UploadBuffer {
  void* landing;  ///< Uploads arrive here while the launch before is still running.
  void* destination;
  size_t bytes;
};

/// Captured work. Its addresses and by-value arguments are frozen.
class DeviceGraph {
 public:
  struct Upload {
    size_t offset;  ///< In the buffer.
    const void* source;
    size_t bytes;
  };

  virtual ~DeviceGraph() = default;
  /// Ordered with the device's other work. Host memory is free to use again when it returns.
  virtual void launch(std::span<const Upload> uploads) = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string describe() const = 0;
  /// Of a GPU: the card, its driver and cuDNN, exactly.
  virtual std::string identity() const { return describe(); }
  virtual int64_t multiprocessor_count() const { return 1; }
  virtual CachingAllocator& allocator() = 0;
  virtual void configure(const ComputeOptions& options) = 0;
  virtual ComputeOptions options() const = 0;
  virtual bool supports(Precision /*precision*/) const { return true; }
  /// What its convolutions read and write, in the present precision.
  virtual DType convolution_type() const {
    return options().precision == Precision::Bf16 ? DType::BFloat16 : DType::Float32;
  }
  /// The same for their weights, and the weights' gradients.
  virtual DType weight_type() const { return convolution_type(); }
  /// Memory of its own that the allocator could still take. The host has none of its own.
  virtual size_t available_bytes() { return 0; }
  /// Ordered with the device's other work. Host memory is free to use again when it returns.
  virtual void copy(void* destination, const void* source, size_t bytes, Transfer transfer) = 0;
  virtual void synchronize() {}
  /// What this thread gives the device during `work`, without running it. `work` must not allocate, wait or upload.
  virtual std::unique_ptr<DeviceGraph> capture(const std::function<void()>& work, UploadBuffer buffer);

  /// Writes the one of y, x and w that `pass` stands for, from the other two. In a gradient pass, y holds dL/dy.
  /// The weight gradient takes no epilogue.
  virtual void convolve(const Convolution& convolution, Convolution::Pass pass, const Tensor& x, const Tensor& w,
                        const Tensor& y, const Epilogue& epilogue) = 0;
  /// True if, but for the weight gradient, w may have more input channels than the convolution, which reads the first.
  virtual bool skips_extra_channels(const Convolution& /*convolution*/) const { return false; }
  /// True if the forward pass takes an epilogue with a curve.
  virtual bool applies_curves(const Convolution& /*convolution*/) const { return false; }
  /// About what convolve() takes from the allocator besides, for dry runs.
  virtual size_t workspace_bytes(const Convolution& convolution, Convolution::Pass pass) const = 0;

  virtual void batch_norm_forward(const BatchNormTraining& norm, const Tensor& bias, const RunningStatistics& running,
                                  const Tensor& y) = 0;
  virtual void batch_norm_backward(const BatchNormTraining& norm, const Tensor& dy, const Tensor& dx,
                                   const Tensor& dscale, const Tensor& dbias) = 0;
  /// A NaN passes through, so that divergence shows.
  virtual void relu_forward(const Tensor& x, const Tensor& y) = 0;
  virtual void relu_backward(const Tensor& y, const Tensor& dy, const Tensor& dx) = 0;
  /// product = a b, for each of a batch. The product is not transposed. Where convolution_type() is bfloat16, both
  /// factors may be too, and then the product may; a batch that is not evenly spaced then needs 16-byte steps.
  virtual void gemm(const Matrix& a, const Matrix& b, const Matrix& product) = 0;
  /// False if the back end has no fused form for it. Then nothing is written, and the op works with gemm().
  virtual bool attend(const Attention& /*attention*/) { return false; }
  /// True if attend() would take the forward pass once it is padded: it has met too many sizes to prepare for another.
  virtual bool wants_padding(const Attention& /*attention*/) { return false; }
  /// True if attend() takes every size in float32, for dry runs.
  virtual bool fuses_attention() const { return false; }

  /// Replaces `count` float32 elements by their sums over the ranks. They are ready after finish_sums(), or at once
  /// unless `in_background`.
  virtual void sum_over_ranks(float* values, int64_t count, bool in_background) = 0;
  virtual void finish_sums() {}
};

/// Starts the back end on first use. Throws Error, with the reason, if the device cannot be used.
Backend& backend(Device device);

/// Of the GPUs that the process sees. They are the same in every process, whatever their ordinals there.
std::vector<std::string> gpu_ids();

std::unique_ptr<Backend> make_cpu_backend();
std::unique_ptr<Backend> make_cuda_backend(int index);
std::unique_ptr<Backend> make_meta_backend();

/// Makes this thread's work on the meta device take the paths and workspaces of `target`. Null ends that.
void imitate_on_meta(const Backend* target);

bool imitates_on_meta();

/// Hears what cuDNN would be asked for by its thread's convolutions on the meta device.
struct ConvolutionObserver : Observer {
  virtual void on_convolution(const Convolution& convolution, Convolution::Pass pass, DType dtype, Fusion fusion) = 0;
};

}  // namespace dyseg

// All that differs between devices, the launchers aside. Ops check shapes and allocate results; a back end computes.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <dyseg/framework/backend/attention.h>
#include <dyseg/framework/backend/epilogue.h>
#include <dyseg/framework/backend/matrix.h>
#include <dyseg/framework/memory/allocator.h>

namespace dyseg {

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
struct Inbox {
  void* landing;  ///< Uploads arrive here while the launch before is still running.
  void* destination;
  size_t bytes;
};

/// Captured work. Its addresses and by-value arguments are frozen.
class DeviceGraph {
 public:
  struct Upload {
    size_t offset;  ///< In the inbox.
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
  /// Memory of its own that the allocator could still take. The host has none of its own.
  virtual size_t available_bytes() { return 0; }
  /// Ordered with the device's other work. Host memory is free to use again when it returns.
  virtual void copy(void* destination, const void* source, size_t bytes, Transfer transfer) = 0;
  virtual void synchronize() {}
  /// What this thread gives the device during `work`, without running it. `work` must not allocate, wait or upload.
  virtual std::unique_ptr<DeviceGraph> capture(const std::function<void()>& work, Inbox inbox);

  /// Writes the one of y, x and w that `pass` stands for, from the other two. In a gradient pass, y holds dL/dy.
  /// The weight gradient takes no epilogue.
  virtual void convolve(const Convolution& convolution, Convolution::Pass pass, const Tensor& x, const Tensor& w,
                        const Tensor& y, const Epilogue& epilogue) = 0;
  /// True if, but for the weight gradient, w may have more input channels than the convolution, which reads the first.
  virtual bool skips_extra_channels(const Convolution& /*convolution*/) const { return false; }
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

/// Hears what cuDNN would be asked for by this thread's convolutions on the meta device. An empty function ends that.
void observe_on_meta(std::function<void(const Convolution&, Convolution::Pass, DType, Fusion)> observer);

}  // namespace dyseg

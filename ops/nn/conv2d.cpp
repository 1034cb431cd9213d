#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/graph/rounded_weights.h>
#include <dyseg/ops/nn/folded_norm.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/internal_ops.h>
#include <dyseg/ops/support/precision.h>

namespace dyseg {
namespace {

using Pass = Convolution::Pass;

Convolution describe(const Tensor& x, const Tensor& w, const Tensor& bias, const ConvOptions& options) {
  check_feature_map(x);
  DYSEG_CHECK(x.dtype() == DType::Float32 || is_bfloat16(x), "the input holds {}; cast it to float32",
              name_of(x.dtype()));
  DYSEG_CHECK(w.rank() == 4 && w.count() > 0, "expected a weight [K, C / groups, R, S], got {}", w.shape());
  DYSEG_CHECK(options.groups > 0 && w.size(0) % options.groups == 0, "weight {} does not divide into {} groups",
              w.shape(), options.groups);
  DYSEG_CHECK(x.size(1) == w.size(1) * options.groups, "input {} has {} channels, but weight {} needs {}", x.shape(),
              x.size(1), w.shape(), w.size(1) * options.groups);
  if (bias.defined()) check_channel_vector("bias", bias, w.size(0));
  const auto along = [&](int axis, int64_t stride, int64_t padding, int64_t dilation) {
    DYSEG_CHECK(stride > 0 && dilation > 0 && padding >= 0,
                "stride {} and dilation {} must be positive, and padding {} not negative", stride, dilation, padding);
    const int64_t travel = x.size(axis) + 2 * padding - dilation * (w.size(axis) - 1) - 1;
    DYSEG_CHECK(travel >= 0, "input {} is smaller than what weight {} covers at dilation {}", x.shape(), w.shape(),
                dilation);
    return travel / stride + 1;
  };
  const Shape y{x.size(0), w.size(0), along(2, options.stride.height, options.padding.height, options.dilation.height),
                along(3, options.stride.width, options.padding.width, options.dilation.width)};
  return {x.shape(), w.shape(), y, options.stride, options.padding, options.dilation, options.groups};
}

std::vector<Attribute> attributes_of(const ConvOptions& options) {
  return {{"stride_h", options.stride.height},
          {"stride_w", options.stride.width},
          {"padding_h", options.padding.height},
          {"padding_w", options.padding.width},
          {"dilation_h", options.dilation.height},
          {"dilation_w", options.dilation.width},
          {"groups", options.groups}};
}

Tensor convolved(const Convolution& convolution, const Tensor& x, const Tensor& weight, const Epilogue& epilogue) {
  Tensor y = empty(convolution.y, x.device(), x.dtype());
  backend(x.device()).convolve(convolution, Pass::Forward, x, weight, y, epilogue);
  return y;
}

/// With what the input's other users have left, which on the tuned path it adds to in place.
Tensor data_gradient(const Convolution& convolution, const Tensor& weight, const Tensor& dy, Tensor others) {
  Tensor dx = others.defined() && on_tuned_path(dy) ? overwrite_or_allocate(others)
                                                    : empty(convolution.x, dy.device(), dy.dtype());
  backend(dy.device()).convolve(convolution, Pass::DataGradient, dx, weight, dy, {.addend = std::move(others)});
  return dx;
}

/// The weight is of x's type, or a leaf that has a rounded copy.
Tensor record_conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  const Op op("conv2d", {x, weight, bias}, attributes_of(options));
  const Convolution convolution = describe(x, weight, bias, options);
  const Tensor filters = is_bfloat16(x) && !is_bfloat16(weight) ? rounded_weight(weight) : weight;
  Remake remake;
  if (Recompute::wanted()) {
    remake = [convolution, x = save(x), weight = save(filters), bias] {
      return convolved(convolution, x.get(), weight.get(), {.shift = bias});
    };
  }
  // Each gradient reads only the other input, so a frozen weight keeps no activation alive.
  const auto backward = [convolution, x = save_if(weight.requires_grad(), x),
                         weight = save_if(x.requires_grad(), filters)](const Tensor& dy, Grads& grads) {
    if (grads.needs(2)) grads.add(2, sum_pixels(dy));
    if (grads.needs(1)) {
      const Tensor dw = empty(convolution.w, dy.device(), dy.dtype());
      backend(dy.device()).convolve(convolution, Pass::WeightGradient, x.get(), dw, dy, {});
      grads.add(1, dw);
    }
    if (grads.needs(0)) grads.add(0, data_gradient(convolution, weight.get(), dy, grads.take(0)));
  };
  return op.record(convolved(convolution, x, filters, {.shift = bias}), backward, remake);
}

}  // namespace

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  const Tensor input = for_convolution(x);
  const bool has_copy =
      input.defined() && weight.defined() && is_bfloat16(input) && on_tuned_path(input) && is_leaf(weight);
  return record_conv2d(input, has_copy ? weight : for_convolution(weight), bias, options);
}

Tensor conv2d_and_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options,
                       const BatchNormTensors& tensors, float epsilon, const NormTail& tail) {
  if (PlainOps::active() || !NoGrad::active()) {
    return batch_norm(conv2d(x, weight, bias, options), tensors, {.use_batch_statistics = false, .epsilon = epsilon},
                      tail);
  }
  const Op op("conv2d_and_norm",
              {x, weight, bias, tensors.scale, tensors.bias, tensors.mean, tensors.variance, tail.shortcut},
              attributes_of(options));
  const Convolution convolution = describe(x, weight, bias, options);
  check_norm(convolution.y, tensors, tail);
  const Tensor input = for_convolution(x);
  const Tensor shortcut = for_convolution(tail.shortcut);
  if (on_tuned_path(x)) {  // cuDNN fuses no scale.
    const FoldedNorm norm = fold_into_weight(weight, weight.size(1), bias, tensors, epsilon, input.dtype());
    return op.record(convolved(convolution, input, norm.weight, {{}, norm.shift, shortcut, tail.relu}));
  }
  const FoldedNorm norm = fold_norm(bias, tensors, epsilon);
  return op.record(
      convolved(convolution, input, for_convolution(weight), {norm.gain, norm.shift, shortcut, tail.relu}));
}

}  // namespace dyseg

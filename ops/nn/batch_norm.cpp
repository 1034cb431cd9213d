// y = relu((x - mean) / sqrt(variance + epsilon) * scale + bias + shortcut)
#include <mutex>

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/ops/nn/fused_norm.h>
#include <dyseg/ops/support/checks.h>

namespace dyseg {
namespace {

Tensor by_library(const Op& op, const Tensor& x, const BatchNormTensors& t, const BatchNormOptions& options) {
  const Tensor statistics = empty({2, x.size(1)}, x.device());
  const Tensor y = empty_like(x);
  backend(x.device())
      .batch_norm_forward({x, t.scale, statistics, options.epsilon}, t.bias, {t.mean, t.variance, options.momentum}, y);

  return op.record(y, [x = save(x), scale = save(t.scale), statistics, options](const Tensor& dy, Grads& grads) {
    Tensor dx = empty_like(dy);
    const Tensor dscale = empty_like(scale.get());
    const Tensor dbias = empty_like(dscale);
    backend(dy.device())
        .batch_norm_backward({x.get(), scale.get(), statistics, options.epsilon}, dy, dx, dscale, dbias);
    grads.add(0, std::move(dx));
    grads.add(1, dscale);
    grads.add(2, dbias);
  });
}

/// Unlike operator+, it keeps bfloat16.
Tensor add_shortcut(const Tensor& y, const Tensor& shortcut) {
  const Op op("add", {y, shortcut});
  accumulate(y, shortcut);  // Nothing else reads the library's result.
  return op.record(y, [](const Tensor& dy, Grads& grads) {
    grads.add(0, dy);
    grads.add(1, dy);
  });
}

void note_single_value() {
  static std::once_flag once;
  std::call_once(once, [] {
    log_info("{} sees one value per channel, so it normalises with its running statistics. A batch of 2 avoids that.",
             Context::current().describe());
  });
}

Tensor as_one_op(const Tensor& x, const BatchNormTensors& tensors, BatchNormOptions options, const NormTail& tail,
                 bool fuses) {
  const Op op(
      "batch_norm", {x, tensors.scale, tensors.bias, tensors.mean, tensors.variance, tail.shortcut},
      {{"use_batch_statistics", options.use_batch_statistics}, {"epsilon", options.epsilon}, {"relu", tail.relu}});
  check_feature_map(x);
  check_norm(x.shape(), tensors, tail);
  if (options.use_batch_statistics && x.count() == x.size(1) && !GlobalBatch::active()) {
    if (x.device() != Device::meta()) note_single_value();
    options.use_batch_statistics = false;
  }
  // The libraries' backward assumes batch statistics.
  return fuses || !options.use_batch_statistics ? record_fused_norm(op, x, tensors, options, tail)
                                                : by_library(op, x, tensors, options);
}

}  // namespace

Tensor batch_norm(const Tensor& x, const BatchNormTensors& tensors, const BatchNormOptions& options,
                  const NormTail& tail) {
  // The libraries know nothing of other ranks.
  const bool fuses = backend(x.device()).options().fused_norm || !options.use_batch_statistics;
  const Tensor shortcut = tail.shortcut.defined() ? convert(tail.shortcut, x.dtype()) : Tensor();
  if (GlobalBatch::active() || (fuses && !PlainOps::active()))
    return as_one_op(x, tensors, options, {shortcut, tail.relu}, true);
  Tensor y = as_one_op(x, tensors, options, {}, false);
  if (shortcut.defined()) y = add_shortcut(y, shortcut);
  return tail.relu ? relu(y) : y;
}

}  // namespace dyseg

// y = relu((x - mean) / sqrt(variance + epsilon) * scale + bias + shortcut)
#include <cmath>
#include <mutex>

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/ops/nn/batch_norm/fused_norm.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>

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

/// In place.
Tensor add_shortcut(const Tensor& y, const Tensor& shortcut) {
  const Op op(described_op("add"), {y, shortcut});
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

/// The inputs are x, scale, bias, mean, variance and the shortcut.
Array exact_norm(const Arrays& in, const Attributes& a) {
  const Array& x = in[0];
  Array mean = in[3];
  Array variance = in[4];
  if (a.flag("use_batch_statistics") && x.shape.count() > x.shape[1]) {
    const Attributes over_pixels = axes_attributes({0, 2, 3});
    mean = exactly("mean", {x}, over_pixels);
    variance =
        exactly("mean", {exact::zip(x, mean, [](double u, double v) { return (u - v) * (u - v); })}, over_pixels);
  }
  const double epsilon = a.number("epsilon");
  const bool relu = a.flag("relu");
  return exact::generate(x.shape, [&](const Index& i) {
    const int64_t c = i[1];
    const double y = (x.at(i) - mean.values[c]) / std::sqrt(variance.values[c] + epsilon) * in[1].values[c] +
                     in[2].values[c] + (in[5].values.empty() ? 0 : in[5].at(i));
    return relu ? std::max(y, 0.0) : y;
  });
}

void add_cases(OpCases& cases, const Shape& x) {
  const auto add = [&](bool by_batch, Drawn scale, Drawn shortcut, bool relu) {
    const Shape c{x[1]};
    cases.push_back({{{x}, {c, scale}, {c, scale}, {c, Drawn::Fixed}, {c, Drawn::Fixed}, {x, shortcut}},
                     {{"use_batch_statistics", by_batch}, {"momentum", 0.9F}, {"epsilon", 1e-5F}, {"relu", relu}}});
  };
  add(true, Drawn::Weight, Drawn::Absent, false);
  add(false, Drawn::Weight, Drawn::Absent, false);
  add(false, Drawn::Fixed, Drawn::Absent, true);
  add(true, Drawn::Weight, Drawn::Absent, true);
  add(true, Drawn::Weight, Drawn::Normal, true);
  cases.back().leeway = 3;  // The plain path rounds before it adds, which tips a few ReLUs over.
}

std::string norm_form(const OpCall& call, OnnxWriter& out) {
  if (call.attributes.flag("use_batch_statistics"))
    throw InputError("it uses the batch's statistics in evaluation mode");
  std::string y = out.node("BatchNormalization", {out.inputs.begin(), out.inputs.begin() + 5},
                           {{"epsilon", call.attributes.real("epsilon")}});
  if (call.has(5)) y = out.node("Add", {y, out.inputs[5]});
  return call.attributes.flag("relu") ? out.node("Relu", {y}) : y;
}

const DescribedOp kBatchNorm({
    .name = "batch_norm",
    .run =
        [](const Tensors& in, const Attributes& a) {
          return batch_norm(in[0], {in[1], in[2], in[3], in[4]},
                            {a.flag("use_batch_statistics"), a.real("momentum"), a.real("epsilon")},
                            {in[5], a.flag("relu")});
        },
    .reach =
        [](const OpCall& call) {
          return call.attributes.flag("use_batch_statistics") ? Reach() : Reach::of_pixel(call);
        },
    .onnx = norm_form,
    .cases =
        [] {
          OpCases cases = on_maps(add_cases);
          for (const Shape& few_values : {Shape{4, 5, 1, 1}, {1, 5, 1, 1}}) add_cases(cases, few_values);
          return cases;
        },
    .reference = exact_norm,
});

Tensor as_one_op(const Tensor& x, const BatchNormTensors& tensors, BatchNormOptions options, const NormTail& tail,
                 bool fuses) {
  const Op op(kBatchNorm, {x, tensors.scale, tensors.bias, tensors.mean, tensors.variance, tail.shortcut},
              {{"use_batch_statistics", options.use_batch_statistics},
               {"momentum", options.momentum},
               {"epsilon", options.epsilon},
               {"relu", tail.relu}});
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
  const Tensor shortcut = tail.shortcut.defined() ? cast(tail.shortcut, x.dtype()) : Tensor();
  if (GlobalBatch::active() || (fuses && !PlainOps::active()))
    return as_one_op(x, tensors, options, {shortcut, tail.relu}, true);
  Tensor y = as_one_op(x, tensors, options, {}, false);
  if (shortcut.defined()) y = add_shortcut(y, shortcut);
  return tail.relu ? relu(y) : y;
}

}  // namespace dyseg

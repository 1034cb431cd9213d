#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/ops/labels/upsampled_logits.h>
#include <dyseg/ops/logits.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {
namespace {

struct LargestChannel {
  const float* in;
  int32_t* out;
  int64_t channels;
  DYSEG_HD void operator()(int64_t p) const {
    const float* values = in + p * channels;
    int32_t best = 0;
    for (int32_t c = 1; c < channels; ++c) best = values[c] > values[best] ? c : best;
    out[p] = best;
  }
};

struct LargestAlongRun {
  UpsampledLogits::View logits;
  int32_t* out;
  DYSEG_HD void operator()(int64_t row, int64_t run) const {
    const int64_t x = run * kRun;
    const auto z = logits.at(row, x);
    float largest[kRun];
    int32_t best[kRun] = {};
    for (int64_t i = 0; i < kRun; ++i) largest[i] = z(0, i);
    for (int32_t c = 1; c < logits.classes; ++c) {
      DYSEG_ALONG_RUN
      for (int64_t i = 0; i < kRun; ++i) {
        best[i] = z(c, i) > largest[i] ? c : best[i];
        largest[i] = z(c, i) > largest[i] ? z(c, i) : largest[i];
      }
    }
    for (int64_t i = 0; i < kRun && x + i < logits.width; ++i) out[row * logits.width + x + i] = best[i];
  }
};

Array exact_argmax(const Arrays& in, const Attributes& /*a*/) {
  const Array& x = in[0];
  return exact::generate(labels_for(x.shape).shape, [&](const Index& i) {
    int64_t best = 0;
    for (int64_t c = 0; c < x.shape[1]; ++c) {
      if (x.at({i[1], c, i[2], i[3]}) > x.at({i[1], best, i[2], i[3]})) best = c;
    }
    return static_cast<double>(best);
  });
}

const DescribedOp kArgmax({
    .name = "argmax",
    .run = [](const Tensors& in, const Attributes& /*a*/) { return argmax(in[0]); },
    .onnx =
        [](const OpCall& /*call*/, OnnxWriter& out) {
          return out.node("Cast", {out.node("ArgMax", out.inputs, {{"axis", 1L}, {"keepdims", 0L}})},
                          {{"to", OnnxWriter::kFloat}});
        },
    .cases = single_inputs,
    .reference = exact_argmax,
    .has_gradient = false,
});

const DescribedOp kUpsampledArgmax({
    .name = "upsampled_argmax",
    .run =
        [](const Tensors& in, const Attributes& a) {
          return argmax(Logits{in[0], in[1], a.flag("align_corners")});
        },
    .cases =
        [] {
          return on_maps([](OpCases& cases, const Shape& x) {
            for (const bool corners : {false, true})
              cases.push_back({{{x, Drawn::Weight}, {{x[0], 19, 21}, Drawn::Fixed}}, {{"align_corners", corners}}});
          });
        },
    .reference = [](const Arrays& in, const Attributes& a) { return exact_argmax({exactly("resize_like", in, a)}, a); },
    .has_gradient = false,
});

}  // namespace

Tensor argmax(const Tensor& x) {
  if (is_bfloat16(x)) return argmax(to_float32(x.detach()));
  const Op op(kArgmax, {x});
  check_feature_map(x);
  const Tensor labels = empty({x.size(0), x.size(2), x.size(3)}, x.device(), DType::Int32);
  for_each(x.device(), labels.count(), LargestChannel{x.data(), labels.mutable_data<int32_t>(), x.size(1)});
  return op.record(labels);
}

Tensor argmax(const Logits& logits) {
  if (PlainOps::active()) return argmax(logits.full_size());
  const Op op(kUpsampledArgmax, {logits.coarse, logits.image}, {{"align_corners", logits.align_corners}});
  check_feature_map(logits.coarse);
  const Size2 size = logits.image.plane();
  const UpsampledLogits enlarged(logits.coarse, size, logits.align_corners);
  const Tensor labels = empty({logits.coarse.size(0), size.height, size.width}, logits.coarse.device(), DType::Int32);
  for_each(labels.device(), {labels.size(0) * size.height, enlarged.view().pitch / kRun},
           LargestAlongRun{enlarged.view(), labels.mutable_data<int32_t>()});
  return op.record(labels);
}

}  // namespace dyseg

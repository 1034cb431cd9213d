#include <dyseg/framework/backend/kernel_math.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/ops/labels/targets.h>
#include <dyseg/ops/labels/upsampled_logits.h>
#include <dyseg/ops/logits.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {
namespace {

/// What forward notes of a run of pixels for backward. Pixels past the image's edge have no weight.
struct alignas(detail::kWidestAccess) Notes {
  float log_total[kRun];  // log(sum(exp(logits)))
  float weight[kRun];
  float label[kRun];
};

/// The weighted losses of a run, and its weights.
struct RunLoss {
  static constexpr int kLanes = kRun;
  UpsampledLogits::View logits;
  Targets targets;
  Notes* all_notes;

  DYSEG_HD detail::InMemory<int32_t, kRun> labels_from(int64_t row, int64_t x) const {
    const int32_t* first = targets.labels + row * logits.width + x;
    if (logits.width == logits.pitch) return *reinterpret_cast<const detail::InMemory<int32_t, kRun>*>(first);
    detail::InMemory<int32_t, kRun> labels;
    DYSEG_UNROLLED
    for (int i = 0; i < kRun; ++i) labels[i] = x + i < logits.width ? first[i] : targets.ignore_index;
    return labels;
  }

  DYSEG_HD Sums<2> operator()(int64_t run, int64_t /*column*/) const {
    const int64_t row = run * kRun / logits.pitch;
    const int64_t x = run * kRun - row * logits.pitch;
    const auto labels = labels_from(row, x);
    Notes notes{};
    DYSEG_UNROLLED
    for (int i = 0; i < kRun; ++i) {
      notes.weight[i] = targets.weight_of(labels[i]);
      notes.label[i] = static_cast<float>(labels[i]);
    }
    const auto z = logits.at(row, x);
    float largest[kRun];
    float total[kRun] = {};
    for (float& value : largest) value = -INFINITY;
    for (int64_t c = 0; c < logits.classes; ++c) {
      const Packet<kRun> own = z(c);
      DYSEG_ALONG_RUN
      for (int i = 0; i < kRun; ++i) largest[i] = own[i] > largest[i] ? own[i] : largest[i];
    }
    for (int64_t c = 0; c < logits.classes; ++c) {
      const Packet<kRun> own = z(c);
      DYSEG_ALONG_RUN
      for (int i = 0; i < kRun; ++i) total[i] += exp_nonpositive(own[i] - largest[i]);
    }
    Sums<2> sums{};
    DYSEG_UNROLLED
    for (int i = 0; i < kRun; ++i) {
      const float log_total = logf(total[i]);
      notes.log_total[i] = largest[i] + log_total;
      // A label out of range has a weight of NaN, and is no index.
      const float margin = notes.weight[i] > 0 ? largest[i] - z(static_cast<int64_t>(notes.label[i]), i) : 0;
      sums.value[0] += notes.weight[i] == 0 ? 0 : notes.weight[i] * (margin + log_total);
      sums.value[1] += notes.weight[i];
    }
    all_notes[run] = notes;
    return sums;
  }
};

/// A coarse row gathers weight * (softmax - one_hot) from the pixels that read it, which needs no atomics.
struct RowGradient {
  static constexpr int kLanes = kRun;
  UpsampledLogits::View logits;
  const Notes* all_notes;
  const float *sums, *dy;
  float* gradient;
  DYSEG_HD void operator()(int64_t coarse_run, Range classes) const {
    const int64_t coarse_row = coarse_run / (logits.pitch / kRun);
    const int64_t run = coarse_run % (logits.pitch / kRun);
    const int64_t k = coarse_row % logits.vertical.in;
    const int64_t first_row = coarse_row / logits.vertical.in * logits.vertical.out;
    float* __restrict out = gradient + coarse_row * logits.classes * logits.pitch + run * kRun;
    for (int64_t c = classes.begin; c < classes.end; ++c) store(out + c * logits.pitch, Packet<kRun>{});
    const Range readers = logits.vertical.readers(k);
    for (int64_t y = readers.begin; y < readers.end && sums[1] != 0; ++y) {
      const float share = *dy / sums[1] * logits.vertical.weight(y, k);
      const Notes notes = all_notes[(first_row + y) * (logits.pitch / kRun) + run];
      const auto z = logits.at(first_row + y, run * kRun);
      for (int64_t c = classes.begin; c < classes.end; ++c) {
        const auto label = static_cast<float>(c);
        const Packet<kRun> own = z(c);
        Packet<kRun> total = load<kRun>(out + c * logits.pitch);
        DYSEG_ALONG_RUN
        for (int i = 0; i < kRun; ++i) {
          const float error = exp_nonpositive(own[i] - notes.log_total[i]) - (notes.label[i] == label ? 1.0F : 0.0F);
          total[i] += share * notes.weight[i] * error;
        }
        store(out + c * logits.pitch, total);
      }
    }
  }
};

void add_cases(OpCases& cases, const Shape& x) {
  for (const bool corners : {false, true}) {
    cases.push_back({{{x}, labels_for(with_plane(x, {19, corners ? 24 : 21})), {{x[1]}, Drawn::Fixed}},
                     {{"ignore_index", 255}, {"align_corners", corners}}});
  }
}

const DescribedOp kUpsampledCrossEntropy({
    .name = "upsampled_cross_entropy",
    .run =
        [](const Tensors& in, const Attributes& a) {
          return cross_entropy(Logits{in[0], in[1], a.flag("align_corners")}, in[1], in[2],
                               static_cast<int32_t>(a.integer("ignore_index")));
        },
    .cases = [] { return on_maps(add_cases); },
    .reference =
        [](const Arrays& in, const Attributes& a) {
          return exactly("cross_entropy", {exactly("resize_like", in, a), in[1], in[2]}, a);
        },
});

}  // namespace

Tensor cross_entropy(const Logits& logits, const Tensor& labels, const Tensor& class_weights, int32_t ignore_index) {
  if (PlainOps::active()) return cross_entropy(logits.full_size(), labels, class_weights, ignore_index);
  const Op op(kUpsampledCrossEntropy, {logits.coarse, labels, class_weights},
              {{"ignore_index", ignore_index}, {"align_corners", logits.align_corners}});
  check_feature_map(logits.coarse);
  const Size2 size = logits.image.plane();
  const Targets targets = checked_targets(with_plane(logits.coarse.shape(), size), labels, class_weights, ignore_index);
  const Device device = labels.device();
  const UpsampledLogits enlarged(logits.coarse, size, logits.align_corners);
  const int64_t runs = labels.size(0) * size.height * enlarged.view().pitch / kRun;
  const Tensor notes = empty({runs, sizeof(Notes) / sizeof(float)}, device);
  const Tensor sums = sum_over_ranks(
      sum_rows(device, {runs, 1}, RunLoss{enlarged.view(), targets, static_cast<Notes*>(notes.mutable_raw())}));
  const Tensor loss = empty({}, device);
  for_each(device, 1, WeightedMean{sums.data(), loss.mutable_data()});

  return op.record(loss, [enlarged, notes, sums](const Tensor& dy, Grads& grads) {
    const auto view = enlarged.view();
    const Tensor gradient = empty_like(enlarged.rows());
    for_each_span(
        dy.device(), {gradient.size(0) * view.vertical.in * view.pitch / kRun, view.classes},
        RowGradient{view, static_cast<const Notes*>(notes.raw()), sums.data(), dy.data(), gradient.mutable_data()});
    grads.add(0, enlarged.coarse_gradient(gradient));
  });
}

}  // namespace dyseg

// y = (x - mean) / sqrt(variance + epsilon) * scale + bias, along each row of channels.
#include <cmath>

#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/ops/nn/add_branch.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {
namespace {

/// Each row has its mean and then 1 / its deviation in `statistics`.
template <class X, class Y>
struct NormalizeRow {
  NormalizeRow(const Tensor& input, const LayerNormWeights& weights, const Tensor& by_row, const Tensor& result)
      : x(input.data<X>()),
        scale(weights.scale.data()),
        bias(weights.bias.data()),
        statistics(by_row.mutable_data()),
        y(result.mutable_data<Y>()),
        channels(weights.scale.count()),
        epsilon(weights.epsilon) {}

  template <class Row>
  DYSEG_HD void operator()(const Row& row) const {
    constexpr int W = Row::kWidth;
    const X* in = x + row.index * channels;
    Y* out = y + row.index * channels;
    const auto count = static_cast<float>(channels);
    const float mean = sum_along(row, [&](int64_t c) { return load<W>(in + c); }) / count;
    const float squares = sum_along(row, [&](int64_t c) {
      const Packet<W> values = load<W>(in + c);
      return by_lane<W>([&](int lane) { return (values[lane] - mean) * (values[lane] - mean); });
    });
    const float inverse_deviation = 1 / sqrtf(squares / count + epsilon);
    row.each([&](int64_t c) {
      const Packet<W> values = load<W>(in + c);
      const Packet<W> gain = load<W>(scale + c);
      const Packet<W> shift = load<W>(bias + c);
      store(out + c,
            by_lane<W>([&](int lane) { return (values[lane] - mean) * inverse_deviation * gain[lane] + shift[lane]; }));
    });
    if (row.leads()) store(statistics + 2 * row.index, Packet<2>{{mean, inverse_deviation}});
  }

  const X* x;
  const float *scale, *bias;
  float* statistics;
  Y* y;
  int64_t channels;
  float epsilon;
};

/// Each thread reads back only what it has written.
template <class X, class Y>
struct AddAndNormalize {
  AddBranch<X, Y> add;
  NormalizeRow<X, Y> normalize;
  template <class Row>
  DYSEG_HD void operator()(const Row& row) const {
    add(row);
    normalize(row);
  }
};

template <class X>
struct Standardized {
  template <int W>
  DYSEG_HD Packet<W> at(int64_t row, int64_t c) const {
    const Packet<W> values = load<W>(x + row * channels + c);
    return by_lane<W>([&](int lane) { return (values[lane] - statistics[2 * row]) * inverse_deviation(row); });
  }
  DYSEG_HD float inverse_deviation(int64_t row) const { return statistics[2 * row + 1]; }

  const X* x;
  const float* statistics;
  int64_t channels;
};

/// With g = dy scale and the standardized z: dx = (g - mean(g) - z mean(g z)) / deviation. To that comes what the
/// input's other users have left, if `others` is not null.
template <class X, class Y>
struct RowInputGradient {
  Standardized<X> z;
  const float* scale;
  const Y* dy;
  const X* others;
  X* dx;
  template <class Row>
  DYSEG_HD void operator()(const Row& row) const {
    constexpr int W = Row::kWidth;
    const int64_t first = row.index * z.channels;
    const auto scaled = [&](int64_t c) {
      const Packet<W> gradient = load<W>(dy + first + c);
      const Packet<W> gain = load<W>(scale + c);
      return by_lane<W>([&](int lane) { return gradient[lane] * gain[lane]; });
    };
    const float share = 1 / static_cast<float>(z.channels);
    const float plain = share * sum_along(row, scaled);
    const float along = share * sum_along(row, [&](int64_t c) {
                          const Packet<W> g = scaled(c);
                          const Packet<W> standardized = z.template at<W>(row.index, c);
                          return by_lane<W>([&](int lane) { return g[lane] * standardized[lane]; });
                        });
    row.each([&, factor = z.inverse_deviation(row.index)](int64_t c) {
      const Packet<W> g = scaled(c);
      const Packet<W> standardized = z.template at<W>(row.index, c);
      const Packet<W> before = others == nullptr ? Packet<W>{} : load<W>(others + first + c);
      store(dx + first + c, by_lane<W>([&](int lane) {
              return before[lane] + (g[lane] - plain - standardized[lane] * along) * factor;
            }));
    });
  }
};

template <class X, class Y>
struct WeightTerms {
  Standardized<X> z;
  const Y* dy;
  template <int W>
  DYSEG_HD auto columns(int64_t c) const {
    return [this, c](int64_t row) {
      const Packet<W> gradient = load<W>(dy + row * z.channels + c);
      const Packet<W> standardized = z.template at<W>(row, c);
      return PacketTerms<2, W>{{by_lane<W>([&](int lane) { return gradient[lane] * standardized[lane]; }), gradient}};
    };
  }
};

struct StoreWeightGradients {
  float *dscale, *dbias;
  DYSEG_HD void operator()(int64_t c, const Sums<2>& sums) const {
    dscale[c] = sums.value[0];
    dbias[c] = sums.value[1];
  }
};

template <class X, class Y>
void differentiate(const Tensor& x, const Tensor& scale, const Tensor& statistics, const Tensor& dy, Grads& grads) {
  const Grid grid{statistics.size(0), scale.count()};
  const auto standardized = [&] { return Standardized<X>{x.data<X>(), statistics.data(), grid.columns}; };
  if (grads.needs(1) || grads.needs(2)) {
    const Tensor dscale = empty_like(scale);
    const Tensor dbias = empty_like(scale);
    sum_packets<widest<Y>()>(x.device(), grid, WeightTerms<X, Y>{standardized(), dy.data<Y>()},
                             StoreWeightGradients{dscale.mutable_data(), dbias.mutable_data()});
    grads.add(1, dscale);
    grads.add(2, dbias);
  }
  if (!grads.needs(0)) return;
  const Tensor others = grads.take(0);
  Tensor dx = others.defined() ? overwrite_or_allocate(others) : empty_like(x);
  for_each_row<widest<Y>()>(
      x.device(), grid,
      RowInputGradient<X, Y>{standardized(), scale.data(), dy.data<Y>(), others.defined() ? others.data<X>() : nullptr,
                             dx.mutable_data<X>()});
  grads.add(0, std::move(dx));
}

std::string layer_norm_form(const OpCall& call, OnnxWriter& out) {
  const std::vector<OnnxWriter::Setting> over_channels{{"axes", Integers{channel_axis(call.output)}}};
  const auto per_channel = [&](int input) {
    return call.output.rank() == 4 ? out.node("Unsqueeze", {out.inputs[input], out.integers({1, 2})})
                                   : out.inputs[input];
  };
  const std::string centred = out.node("Sub", {out.inputs[0], out.node("ReduceMean", {out.inputs[0]}, over_channels)});
  const std::string variance = out.node("ReduceMean", {out.node("Mul", {centred, centred})}, over_channels);
  const std::string deviation =
      out.node("Sqrt", {out.node("Add", {variance, out.number(call.attributes.number("epsilon"))})});
  return out.node("Add", {out.node("Mul", {out.node("Div", {centred, deviation}), per_channel(1)}), per_channel(2)});
}

Array exact_layer_norm(const Arrays& in, const Attributes& a) {
  const int axis = channel_axis(in[0].shape);
  const Array centred = exact::zip(in[0], exactly("mean", {in[0]}, {{"axis", axis}}), std::minus());
  const Array variance = exactly("mean", {exact::zip(centred, centred, std::multiplies())}, {{"axis", axis}});
  const double epsilon = a.number("epsilon");
  return exact::generate(centred.shape, [&](const Index& i) {
    const int64_t c = i[centred.slot(axis)];
    return centred.at(i) / std::sqrt(variance.at(i) + epsilon) * in[1].values[c] + in[2].values[c];
  });
}

const DescribedOp kLayerNorm({
    .name = "layer_norm",
    .run =
        [](const Tensors& in, const Attributes& a) {
          const DType other = is_bfloat16(in[0]) ? DType::Float32 : DType::BFloat16;
          return layer_norm_as(a.flag("converts") ? other : in[0].dtype(), in[0], {in[1], in[2], a.real("epsilon")});
        },
    .reach = Reach::of_pixel,
    .onnx = layer_norm_form,
    .cases =
        [] {
          return on_any_shape([](OpCases& cases, const Shape& x) {
            const OpCase::Input each{{x[channel_axis(x)]}, Drawn::Weight};
            // With one channel the gradient is 0, so there is no relative error.
            if (each.shape[0] > 1) cases.push_back({{{x}, each, each}, {{"epsilon", 1e-3F}}});
          });
        },
    .reference = exact_layer_norm,
});

void check_weights(const Tensor& x, const LayerNormWeights& weights) {
  const int axis = channel_axis(x.shape());
  check_axis(x, axis);
  check_channel_vector("scale", weights.scale, x.size(axis));
  check_channel_vector("bias", weights.bias, x.size(axis));
}

Op start(const Tensor& x, const LayerNormWeights& weights, DType dtype) {
  return {
      kLayerNorm, {x, weights.scale, weights.bias}, {{"epsilon", weights.epsilon}, {"converts", dtype != x.dtype()}}};
}

Grid rows_of(const Tensor& x, const LayerNormWeights& weights) {
  return {x.count() / weights.scale.count(), weights.scale.count()};
}

Tensor record(const Op& op, const Tensor& y, const Tensor& statistics) {
  return op.record(
      y, [statistics, x = save(op.inputs()[0]), scale = save(op.inputs()[1])](const Tensor& dy, Grads& grads) {
        dispatch_floating_pair(x.get().dtype(), dy.dtype(), [&]<class X, class Y>(X, Y) {
          differentiate<X, Y>(x.get(), scale.get(), statistics, dy, grads);
        });
      });
}

NormedSum add_and_norm_in_parts(const Tensor& x, const Branch& branch, const LayerNormWeights& weights) {
  Tensor added = branch.gain.defined() ? branch.values * branch.gain.view({1, x.size(1), 1, 1}) : branch.values;
  if (branch.kept.defined()) added = added * branch.kept;
  const Tensor sum = cast(x + added, x.dtype());
  return {sum, layer_norm_as(branch.values.dtype(), sum, weights)};
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Tensor& scale, const Tensor& bias, float epsilon) {
  return layer_norm_as(x.dtype(), x, {scale, bias, epsilon});
}

Tensor layer_norm_as(DType dtype, const Tensor& x, const LayerNormWeights& weights) {
  const Op op = start(x, weights, dtype);
  check_weights(x, weights);
  const Grid grid = rows_of(x, weights);
  const Tensor statistics = empty({grid.rows, 2}, x.device());
  const Tensor y = empty(x.shape(), x.device(), dtype);
  dispatch_floating_pair(x.dtype(), dtype, [&]<class X, class Y>(X, Y) {
    for_each_row<widest<Y>()>(x.device(), grid, NormalizeRow<X, Y>(x, weights, statistics, y));
  });
  return record(op, y, statistics);
}

// An op has one result, so the one launch is recorded as two ops.
NormedSum add_and_norm(const Tensor& x, const Branch& branch, const LayerNormWeights& weights) {
  if (PlainOps::active()) return add_and_norm_in_parts(x, branch, weights);
  check_weights(x, weights);
  const Grid grid = rows_of(x, weights);
  const Tensor statistics = empty({grid.rows, 2}, x.device());
  const Tensor y = empty(x.shape(), x.device(), branch.values.dtype());
  const Tensor sum = record_branch_sum(x, branch, [&](const Tensor& result) {
    dispatch_floating_pair(x.dtype(), y.dtype(), [&]<class X, class Y>(X, Y) {
      for_each_row<widest<Y>()>(x.device(), grid,
                                AddAndNormalize<X, Y>{{x, branch, result}, {result, weights, statistics, y}});
    });
  });
  return {sum, record(start(sum, weights, y.dtype()), y, statistics)};
}

}  // namespace dyseg

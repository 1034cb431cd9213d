// y = (x - mean) / sqrt(variance + epsilon) * scale + bias, along each row of channels.
#include <cmath>

#include <dyseg/framework/launch.h>
#include <dyseg/ops/nn.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {
namespace {

/// Each row has its mean and then 1 / its deviation in `statistics`.
template <class T>
struct Rows {
  DYSEG_HD float value(int64_t row, int64_t c) const { return static_cast<float>(x[row * channels + c]); }
  DYSEG_HD float standardized(int64_t row, int64_t c) const {
    return (value(row, c) - statistics[2 * row]) * statistics[2 * row + 1];
  }

  const T* x;
  const float *statistics, *scale;
  int64_t channels;
};

/// In independent lanes, so that it vectorises.
template <class Term>
DYSEG_HD float sum_along(int64_t channels, const Term& term) {
  constexpr int kLanes = 16;
  float lanes[kLanes] = {};
  int64_t c = 0;
  for (; c + kLanes <= channels; c += kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] += term(c + lane);
  }
  float total = 0;
  for (; c < channels; ++c) total += term(c);
  for (const float lane : lanes) total += lane;
  return total;
}

template <class T>
struct Measure {
  Rows<T> rows;
  float* statistics;
  float epsilon;
  DYSEG_HD void operator()(int64_t row) const {
    const auto count = static_cast<float>(rows.channels);
    const float mean = sum_along(rows.channels, [&](int64_t c) { return rows.value(row, c); }) / count;
    const float squares =
        sum_along(rows.channels, [&](int64_t c) { return (rows.value(row, c) - mean) * (rows.value(row, c) - mean); });
    statistics[2 * row] = mean;
    statistics[2 * row + 1] = 1 / sqrtf(squares / count + epsilon);
  }
};

template <class T>
struct Normalize {
  Rows<T> rows;
  const float* bias;
  T* y;
  DYSEG_HD void operator()(int64_t row, int64_t c) const {
    y[row * rows.channels + c] = static_cast<T>(rows.standardized(row, c) * rows.scale[c] + bias[c]);
  }
};

/// With g = dy scale and the standardized z: dx = (g - mean(g) - z mean(g z)) / deviation.
template <class T>
struct InputGradient {
  Rows<T> rows;
  const T* dy;
  T* dx;
  DYSEG_HD void operator()(int64_t row) const {
    const int64_t first = row * rows.channels;
    const auto scaled = [&](int64_t c) { return static_cast<float>(dy[first + c]) * rows.scale[c]; };
    const float total = sum_along(rows.channels, scaled);
    const float along = sum_along(rows.channels, [&](int64_t c) { return scaled(c) * rows.standardized(row, c); });
    DYSEG_INDEPENDENT_ITERATIONS
    for (int64_t c = 0; c < rows.channels; ++c) {
      const float expected = (total + rows.standardized(row, c) * along) / static_cast<float>(rows.channels);
      dx[first + c] = static_cast<T>((scaled(c) - expected) * rows.statistics[2 * row + 1]);
    }
  }
};

template <class T>
struct WeightTerms {
  Rows<T> rows;
  const T* dy;
  DYSEG_HD Sums<2> operator()(int64_t row, int64_t c) const {
    const auto gradient = static_cast<float>(dy[row * rows.channels + c]);
    return {{gradient * rows.standardized(row, c), gradient}};
  }
};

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
    .run = [](const Tensors& in, const Attributes& a) { return layer_norm(in[0], in[1], in[2], a.real("epsilon")); },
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

template <class T>
Tensor record_typed(const Op& op, const Tensor& x, const Tensor& scale, const Tensor& bias, float epsilon) {
  const Grid grid{x.count() / scale.count(), scale.count()};
  const Tensor statistics = empty({grid.rows, 2}, x.device());
  const auto rows_of = [statistics](const Tensor& input, const Tensor& gains) {
    return Rows<T>{input.data<T>(), statistics.data(), gains.data(), gains.count()};
  };
  const Tensor y = empty_like(x);
  for_each(x.device(), grid.rows, Measure<T>{rows_of(x, scale), statistics.mutable_data(), epsilon});
  for_each(x.device(), grid, Normalize<T>{rows_of(x, scale), bias.data(), y.mutable_data<T>()});
  return op.record(y, [grid, rows_of, x = save(x), scale = save(scale)](const Tensor& dy, Grads& grads) {
    if (grads.needs(1) || grads.needs(2)) {
      const Tensor sums = sum_rows(dy.device(), grid, WeightTerms<T>{rows_of(x.get(), scale.get()), dy.data<T>()});
      grads.add(1, sums.elements(0, {grid.columns}));
      grads.add(2, sums.elements(grid.columns, {grid.columns}));
    }
    if (!grads.needs(0)) return;
    Tensor dx = empty_like(dy);
    for_each(dy.device(), grid.rows,
             InputGradient<T>{rows_of(x.get(), scale.get()), dy.data<T>(), dx.mutable_data<T>()});
    grads.add(0, std::move(dx));
  });
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Tensor& scale, const Tensor& bias, float epsilon) {
  const Op op(kLayerNorm, {x, scale, bias}, {{"epsilon", epsilon}});
  const int axis = channel_axis(x.shape());
  check_axis(x, axis);
  check_channel_vector("scale", scale, x.size(axis));
  check_channel_vector("bias", bias, x.size(axis));
  return (is_bfloat16(x) ? record_typed<BFloat16> : record_typed<float>)(op, x, scale, bias, epsilon);
}

}  // namespace dyseg

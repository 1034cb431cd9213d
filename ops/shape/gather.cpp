#include <cmath>

#include <dyseg/framework/backend/order.h>
#include <dyseg/framework/launch.h>
#include <dyseg/ops/shapes.h>
#include <dyseg/ops/support/axis_map.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {
namespace {

constexpr int64_t kLongestAxis = 1 << 24;  // The indices are sorted as floats.

template <class T>
struct Pick {
  const T* in;
  const int32_t* indices;
  T* out;
  int64_t length, count, inner;
  DYSEG_HD void operator()(int64_t row, int64_t i) const {
    const int64_t k = indices[row % count];
    out[row * inner + i] = k >= 0 && k < length ? in[(row / count * length + k) * inner + i] : T(NAN);
  }
};

/// Each position collects from its run among the sorted indices, which needs no atomics.
template <class T>
struct Collect {
  const T* dy;
  const float* sorted;
  const int32_t* origins;
  T* dx;
  int64_t length, count, inner;
  DYSEG_HD void operator()(int64_t row, int64_t i) const {
    const auto k = static_cast<float>(row % length);
    float total = 0;
    for (int64_t j = first_where(count, [&](int64_t at) { return sorted[at] >= k; }); j < count && sorted[j] == k; ++j)
      total += static_cast<float>(dy[(row / length * count + origins[j]) * inner + i]);
    dx[row * inner + i] = static_cast<T>(total);
  }
};

const DescribedOp kGather({
    .name = "gather",
    .run = [](const Tensors& in, const Attributes& a) { return gather(in[0], a.axis(), in[1]); },
    .reach = axis_reach,
    .onnx =
        [](const OpCall& call, OnnxWriter& out) {
          return out.node("Gather", {out.inputs[0], out.node("Cast", {out.inputs[1]}, {{"to", OnnxWriter::kInt64}})},
                          {{"axis", call.attributes.integer("axis")}});
        },
    .cases =
        [] {
          return on_any_shape([](OpCases& cases, const Shape& x) {
            for (int axis = 0; axis < x.rank(); ++axis)
              cases.push_back({{{x}, {{6}, Drawn::Classes, x[axis]}}, {{"axis", axis}}});
          });
        },
    .reference =
        [](const Arrays& in, const Attributes& a) {
          const Array& x = in[0];
          const int axis = a.axis();
          return exact::generate(x.shape.with(axis, in[1].shape[0]), [&](const Index& i) {
            return x.at(i, axis, static_cast<int64_t>(in[1].values[i[x.slot(axis)]]));
          });
        },
});

}  // namespace

Tensor gather(const Tensor& x, int axis, const Tensor& indices) {
  const Op op(kGather, {x, indices}, {{"axis", axis}});
  check_axis(x, axis);
  DYSEG_CHECK(indices.rank() == 1 && indices.count() > 0, "expected a vector of indices, got {}", indices.shape());
  const int64_t length = x.size(axis);
  const int64_t count = indices.count();
  const int64_t inner = x.shape().stride(axis);
  DYSEG_CHECK(length <= kLongestAxis, "axis {} of {} is longer than {}", axis, x.shape(), kLongestAxis);
  const auto* positions = indices.data<int32_t>();
  for (int64_t j = 0; j < count && x.device() == Device::cpu(); ++j)
    DYSEG_CHECK(positions[j] >= 0 && positions[j] < length, "axis {} of {} has no position {}", axis, x.shape(),
                positions[j]);
  const Tensor y = empty(x.shape().with(axis, count), x.device(), x.dtype());
  dispatch_floating(x.dtype(), [&]<class T>(T) {
    for_each(x.device(), {y.count() / inner, inner},
             Pick<T>{x.data<T>(), positions, y.mutable_data<T>(), length, count, inner});
  });

  return op.record(y, [=, shape = x.shape(), indices = save(indices)](const Tensor& dy, Grads& grads) {
    const SortedRows order = sort_rows(cast(indices.get(), DType::Float32).view({1, count}));
    Tensor dx = empty(shape, dy.device(), dy.dtype());
    dispatch_floating(dy.dtype(), [&]<class T>(T) {
      for_each(dy.device(), {dx.count() / inner, inner},
               Collect<T>{dy.data<T>(), order.values.data(), order.origins.data<int32_t>(), dx.mutable_data<T>(),
                          length, count, inner});
    });
    grads.add(0, std::move(dx));
  });
}

}  // namespace dyseg

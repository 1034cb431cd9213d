#include <algorithm>
#include <numeric>

#include <dyseg/framework/backend/order.h>
#include <dyseg/framework/launch.h>
#include <dyseg/ops/math.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {

namespace {

/// The runs of `length` elements, `stride` apart, that are each sorted.
struct Runs {
  Runs(const Tensor& x, int axis) : length(x.size(axis)), stride(x.shape().stride(axis)), count(x.count() / length) {}
  DYSEG_HD int64_t at(int64_t run, int64_t k) const { return (run / stride * length + k) * stride + run % stride; }

  int64_t length, stride, count;
};

struct ToRows {
  Runs runs;
  const float* x;
  float* rows;
  float sign;
  // Adding 0 makes -0 and 0 equal.
  DYSEG_HD void operator()(int64_t run, int64_t k) const {
    rows[run * runs.length + k] = sign * x[runs.at(run, k)] + 0.0F;
  }
};

struct FromRows {
  Runs runs;
  const int32_t* rows;
  int32_t* y;
  DYSEG_HD void operator()(int64_t run, int64_t k) const { y[runs.at(run, k)] = rows[run * runs.length + k]; }
};

template <class T>
struct Reorder {
  Runs runs;
  const int32_t* origins;
  const T* from;
  T* to;
  bool undoes;
  DYSEG_HD void operator()(int64_t run, int64_t k) const {
    const int64_t sorted = runs.at(run, k);
    const int64_t original = runs.at(run, origins[sorted]);
    to[undoes ? original : sorted] = from[undoes ? sorted : original];
  }
};

Tensor origins_of(const Tensor& x, int axis, bool descending) {
  check_axis(x, axis);
  const Runs runs(x, axis);
  const Tensor keys = cast(x.detach(), DType::Float32);
  const Tensor rows = empty({runs.count, runs.length}, x.device());
  for_each(x.device(), {runs.count, runs.length},
           ToRows{runs, keys.data(), rows.mutable_data(), descending ? -1.0F : 1.0F});
  const Tensor by_row = sort_rows(rows).origins;
  Tensor origins = empty(x.shape(), x.device(), DType::Int32);
  for_each(x.device(), {runs.count, runs.length},
           FromRows{runs, by_row.data<int32_t>(), origins.mutable_data<int32_t>()});
  return origins;
}

Tensor reordered(const Tensor& x, int axis, const Tensor& origins, bool undoes) {
  const Runs runs(x, axis);
  Tensor y = empty_like(x);
  dispatch_floating(x.dtype(), [&]<class T>(T) {
    for_each(x.device(), {runs.count, runs.length},
             Reorder<T>{runs, origins.data<int32_t>(), x.data<T>(), y.mutable_data<T>(), undoes});
  });
  return y;
}

Array exact_origins(const Arrays& in, const Attributes& a) {
  const Array& x = in[0];
  const double sign = a.flag("descending") ? -1 : 1;
  return exact::generate(x.shape, [&, axis = a.axis()](const Index& i) {
    Integers order(x.shape[axis]);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int64_t k) { return sign * x.at(i, axis, k); });
    return static_cast<double>(order[i[x.slot(axis)]]);
  });
}

OpCases sort_cases() {
  return {{{{{2, 3, 5, 4}}}, {{"axis", 1}, {"descending", true}}},
          {{{{2, 3, 5, 4}, Drawn::Fixed}}, {{"axis", 2}, {"descending", false}}},
          {{{{3, 19}}}, {{"axis", 1}, {"descending", true}}}};
}

// Neither has an ONNX form, whose nodes would need two results.
const DescribedOp kArgsort({
    .name = "argsort",
    .run = [](const Tensors& in, const Attributes& a) { return argsort(in[0], a.axis(), a.flag("descending")); },
    .reach = axis_reach,
    .cases = sort_cases,
    .reference = exact_origins,
    .has_gradient = false,
});

const DescribedOp kSort({
    .name = "sort",
    .run = [](const Tensors& in, const Attributes& a) { return sort(in[0], a.axis(), a.flag("descending")); },
    .reach = axis_reach,
    .cases = sort_cases,
    .reference =
        [](const Arrays& in, const Attributes& a) {
          const Array origins = exact_origins(in, a);
          return exact::generate(origins.shape, [&](const Index& i) {
            return in[0].at(i, a.axis(), static_cast<int64_t>(origins.at(i)));
          });
        },
});

}  // namespace

Tensor argsort(const Tensor& x, int axis, bool descending) {
  const Op op(kArgsort, {x}, {{"axis", axis}, {"descending", descending}});
  return op.record(origins_of(x, axis, descending));
}

Tensor sort(const Tensor& x, int axis, bool descending) {
  const Op op(kSort, {x}, {{"axis", axis}, {"descending", descending}});
  const Tensor origins = origins_of(x, axis, descending);
  return op.record(reordered(x, axis, origins, false), [axis, origins](const Tensor& dy, Grads& grads) {
    grads.add(0, reordered(dy, axis, origins, true));
  });
}

}  // namespace dyseg

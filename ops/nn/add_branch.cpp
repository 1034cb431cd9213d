#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/ops/nn/add_branch.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {
namespace {

/// Writes the branch's gradient. If the gain trains, the terms add up to its gradient.
template <class X, class Y, bool TrainsGain>
struct BranchGradient {
  BranchFactors factors;
  const X* dy;
  const Y* branch;
  Y* out;
  template <int W>
  DYSEG_HD auto columns(int64_t c) const {
    return [this, c, gain = factors.of_columns<W>(c)](int64_t row) {
      const int64_t i = row * factors.channels + c;
      const float kept = factors.of_row(row);
      const Packet<W> gradient = load<W>(dy + i);
      const Packet<W> values = TrainsGain ? load<W>(branch + i) : Packet<W>{};
      store(out + i, by_lane<W>([&](int lane) { return gradient[lane] * kept * gain[lane]; }));
      return PacketTerms<1, W>{{by_lane<W>([&](int lane) { return gradient[lane] * kept * values[lane]; })}};
    };
  }
};

struct BranchBackward {
  Saved values, gain;
  Tensor kept;
  DType dtype;  // Of the branch.
  bool has_gain;

  void operator()(const Tensor& dy, Grads& grads) const {
    grads.add(0, dy);
    if (!has_gain && !kept.defined()) return grads.add(1, cast(dy, dtype));
    const Grid grid = pixels_and_channels(dy);
    Tensor out = empty(dy.shape(), dy.device(), dtype);
    const Tensor dgain = grads.needs(2) ? empty({grid.columns}, dy.device()) : Tensor();
    const Tensor branch = dgain.defined() ? values.get() : Tensor();
    const BranchFactors factors(has_gain ? gain.get() : Tensor(), kept, dy.shape());
    dispatch_floating_pair(dy.dtype(), dtype, [&]<class X, class Y>(X, Y) {
      if (!dgain.defined())
        return for_each_packet<widest<Y>()>(
            dy.device(), grid, BranchGradient<X, Y, false>{factors, dy.data<X>(), nullptr, out.mutable_data<Y>()});
      sum_packets<widest<Y>()>(
          dy.device(), grid, BranchGradient<X, Y, true>{factors, dy.data<X>(), branch.data<Y>(), out.mutable_data<Y>()},
          StoreSums{dgain.mutable_data(), grid.columns});
    });
    grads.add(1, std::move(out));
    grads.add(2, dgain);
  }
};

Tensor run_add_branch(const Tensors& in, const Attributes& /*a*/) {
  const Branch branch{in[1], in[2], in[3]};
  return record_branch_sum(in[0], branch, [&](const Tensor& sum) {
    dispatch_floating_pair(sum.dtype(), branch.values.dtype(), [&]<class X, class Y>(X, Y) {
      for_each_row<widest<Y>()>(sum.device(), pixels_and_channels(sum), AddBranch<X, Y>(in[0], branch, sum));
    });
  });
}

void add_cases(OpCases& cases, const Shape& x) {
  using enum Drawn;
  const Shape by_image{x[0], 1, 1, 1};
  cases.push_back({{{x, Weight}, {x}, {{x[1]}, Weight}, {by_image, Fixed}}});
  cases.push_back({{{x}, {x}, {{x[1]}, Absent}, {by_image, Fixed}}});
  cases.push_back({{{x, Weight}, {x}, {{x[1]}, Absent}, {by_image, Absent}}});
}

const DescribedOp kAddBranch({
    .name = "add_branch",
    .run = run_add_branch,
    .reach = Reach::of_pixel,
    .cases = [] { return on_maps(add_cases); },
    .reference =
        [](const Arrays& in, const Attributes& /*a*/) {
          return exact::generate(in[0].shape, [&](const Index& i) {
            return in[0].at(i) + in[1].at(i) * in[2].value_or(i[1], 1) * in[3].value_or(i[0], 1);
          });
        },
});

}  // namespace

Tensor add_branch(const Tensor& x, const Branch& branch) {
  if (!branch.gain.defined() && !branch.kept.defined() && x.dtype() == branch.values.dtype()) return x + branch.values;
  if (!PlainOps::active()) return run_add_branch({x, branch.values, branch.gain, branch.kept}, {});
  Tensor added = branch.values;
  if (branch.gain.defined()) added = added * branch.gain.view({1, x.size(1), 1, 1});
  if (branch.kept.defined()) added = added * branch.kept;
  return cast(x + added, x.dtype());
}

Tensor record_branch_sum(const Tensor& x, const Branch& branch, const std::function<void(const Tensor&)>& compute) {
  const auto& [values, gain, kept] = branch;
  const Op op(kAddBranch, {x, values, gain, kept});
  check_feature_map(x);
  DYSEG_CHECK(values.shape() == x.shape() && (!kept.defined() || kept.count() == x.size(0)),
              "input {} needs a branch of its shape, with a factor for each image, got {}", x.shape(), values.shape());
  if (gain.defined()) check_channel_vector("gain", gain, x.size(1));
  const Tensor sum = empty_like(x);
  compute(sum);
  return op.record(sum, BranchBackward{save_if(gain.defined() && gain.requires_grad(), values),
                                       save_if(gain.defined(), gain), kept, values.dtype(), gain.defined()});
}

}  // namespace dyseg

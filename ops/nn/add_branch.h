// The sum that add_and_norm() makes, as an op of its own.
#pragma once

#include <dyseg/framework/backend/launch_rows.h>
#include <dyseg/ops/fused.h>

namespace dyseg {

/// What multiplies a branch's values. Null stands for ones.
struct BranchFactors {
  BranchFactors(const Tensor& by_channel, const Tensor& by_image, const Shape& branch)
      : gain(by_channel.defined() ? by_channel.data() : nullptr),
        kept(by_image.defined() ? by_image.data() : nullptr),
        pixels(branch[2] * branch[3]),
        channels(branch[1]) {}

  template <int W>
  DYSEG_HD Packet<W> of_columns(int64_t c) const {
    return gain == nullptr ? by_lane<W>([](int /*lane*/) { return 1.0F; }) : load<W>(gain + c);
  }
  DYSEG_HD float of_row(int64_t row) const { return kept == nullptr ? 1 : kept[row / pixels]; }

  const float *gain, *kept;
  int64_t pixels, channels;
};

template <class X, class Y>
struct AddBranch {
  AddBranch(const Tensor& input, const Branch& added, const Tensor& result)
      : factors(added.gain, added.kept, input.shape()),
        x(input.data<X>()),
        branch(added.values.data<Y>()),
        sum(result.mutable_data<X>()) {}

  template <class Row>
  DYSEG_HD void operator()(const Row& row) const {
    constexpr int W = Row::kWidth;
    row.each([&, first = row.index * factors.channels, kept = factors.of_row(row.index)](int64_t c) {
      const Packet<W> before = load<W>(x + first + c);
      const Packet<W> values = load<W>(branch + first + c);
      const Packet<W> gain = factors.of_columns<W>(c);
      store(sum + first + c, by_lane<W>([&](int lane) { return before[lane] + values[lane] * gain[lane] * kept; }));
    });
  }

  BranchFactors factors;
  const X* x;
  const Y* branch;
  X* sum;
};

/// Calls body(X{}, Y{}) for two floating types.
template <class Body>
void dispatch_floating_pair(DType x, DType y, const Body& body) {
  dispatch_floating(x, [&](auto first) { dispatch_floating(y, [&](auto second) { body(first, second); }); });
}

/// Records x + branch. `compute` writes it, by an AddBranch.
Tensor record_branch_sum(const Tensor& x, const Branch& branch, const std::function<void(const Tensor& sum)>& compute);

}  // namespace dyseg

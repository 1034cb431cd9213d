// Products between a plane and a few vectors of each image. They are made of other ops, which give the gradients and
// the ONNX form; their own descriptions tell how they run on tiles, which those of their parts cannot.
#include <cmath>

#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/ops/math.h>
#include <dyseg/ops/shapes.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

/// What `parts` gives, as one op unless ops must be elementary.
Tensor as_one_op(const OpDescription& description, const Tensors& inputs, const Attributes& attributes,
                 const std::function<Tensor()>& parts) {
  if (PlainOps::active()) return parts();
  const Op op(description, inputs, attributes);
  return op.record(parts());
}

Tensor transposed(const Tensor& matrices) { return permute(matrices, {0, 2, 1}); }

/// The regions, with one more channel for the logarithm of each softmax's divisor, by which two tiles are weighed.
Tensor pooled_with_mass(const Tensor& scores, const Tensor& x);

Tensor join_pooled(const Tensor& a, const Tensor& b) {
  const int64_t channels = a.size(1) - 1;
  const Tensor lead = slice(a, 1, channels, 1) - slice(b, 1, channels, 1);
  return concat(
      {slice(a * sigmoid(lead) + b * sigmoid(-lead), 1, 0, channels), slice(b, 1, channels, 1) + softplus(lead)});
}

Array exact_pooled(const Arrays& in, const Attributes& /*a*/) {
  const Array& x = in[1];
  return exact::generate({x.shape[0], x.shape[1] + 1, in[0].shape[1], 1}, [&](const Index& i) {
    double mass = 0;
    double total = 0;
    exact::visit({x.shape[2], x.shape[3]}, [&](const Index& p) {
      const double weight = std::exp(in[0].at({i[0], i[2], p[2], p[3]}));
      mass += weight;
      if (i[1] < x.shape[1]) total += weight * x.at({i[0], i[1], p[2], p[3]});
    });
    return i[1] < x.shape[1] ? total / mass : std::log(mass);
  });
}

const DescribedOp kPoolRegions({
    .name = "pool_regions",
    .run = [](const Tensors& in, const Attributes& /*a*/) { return pooled_with_mass(in[0], in[1]); },
    .reach =
        [](const OpCall& /*call*/) {
          return Reach{.kind = Reach::Kind::Pooled,
                       .source = [](size_t /*input*/, const Box& box) { return std::optional(box); },
                       .compute = [](const Tensors& in, const Box& /*box*/) { return pooled_with_mass(in[0], in[1]); },
                       .join = join_pooled};
        },
    .cases = [] { return on_maps([](OpCases& cases, const Shape& x) {
                    cases.push_back({{{x.with(1, 3)}, {x}}});
                  }); },
    .reference = exact_pooled,
});

Tensor pooled_with_mass(const Tensor& scores, const Tensor& x) {
  return as_one_op(kPoolRegions, {scores, x}, {}, [&] {
    check_feature_map(x);
    DYSEG_CHECK(scores.rank() == 4 && scores.shape().with(1, 1) == x.shape().with(1, 1),
                "the scores {} and the features {} differ in size", scores.shape(), x.shape());
    const Shape by_region{x.size(0), 1, scores.size(1), 1};
    const Tensor largest = to_float32(max(scores.detach(), {2, 3}));
    const Tensor weights = cast(exp(scores - largest), x.dtype());
    const Tensor mass = sum(weights, {2, 3});
    const Tensor totals = to_plane(matmul(transposed(to_tokens(weights)), to_tokens(x)), {scores.size(1), 1});
    // OpenCV takes any division by a sum of exponentials for a softmax, unless a node stands in between.
    const Tensor divisor = scores.size(1) == 1 ? mass + 1e-30F : mass.view(by_region);
    return concat({totals / divisor, (log(mass) + largest).view(by_region)});
  });
}

Tensor times_regions(const Tensor& x, const Tensor& regions, bool mixes);

Array exact_product(const Arrays& in, const Attributes& a) {
  const bool mixes = a.flag("mixes");
  return exact::generate(in[0].shape.with(1, in[1].shape[mixes ? 1 : 2]), [&](const Index& i) {
    double total = 0;
    for (int64_t k = 0; k < in[0].shape[1]; ++k)
      total += in[0].at(i, 1, k) * in[1].at({i[0], mixes ? i[1] : k, mixes ? k : i[1], 0});
    return total;
  });
}

const DescribedOp kTimesRegions({
    .name = "times_regions",
    .run = [](const Tensors& in, const Attributes& a) { return times_regions(in[0], in[1], a.flag("mixes")); },
    .reach = [](const OpCall& call) { return Reach::of_window(call, 1, 1, 0); },
    .cases =
        [] {
          return on_maps([](OpCases& cases, const Shape& x) {
            cases.push_back({{{x}, {{x[0], x[1], 4, 1}}}, {{"mixes", false}}});
            cases.push_back({{{x}, {{x[0], 4, x[1], 1}}}, {{"mixes", true}}});
          });
        },
    .reference = exact_product,
});

Tensor times_regions(const Tensor& x, const Tensor& regions, bool mixes) {
  return as_one_op(kTimesRegions, {x, regions}, {{"mixes", mixes}}, [&] {
    const Tensor rows = to_tokens(regions);
    return to_plane(matmul(to_tokens(x), mixes ? rows : transposed(rows)), x.plane());
  });
}

}  // namespace

Tensor pool_regions(const Tensor& scores, const Tensor& x) {
  return slice(pooled_with_mass(scores, x), 1, 0, x.size(1));
}
Tensor match_regions(const Tensor& x, const Tensor& regions) { return times_regions(x, regions, false); }
Tensor mix_regions(const Tensor& shares, const Tensor& regions) { return times_regions(shares, regions, true); }

}  // namespace dyseg

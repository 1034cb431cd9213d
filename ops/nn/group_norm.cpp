// It is made of other ops, so that tiling finds its two means over the plane and gives each a pass.
#include <cmath>

#include <dyseg/ops/math.h>
#include <dyseg/ops/nn.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {
namespace {

/// For each channel, the mean of its group, as [N, C, 1, 1].
Tensor group_means(const Tensor& x, int64_t groups) {
  const Tensor by_channel = mean(x, {2, 3});
  const int64_t members = x.size(1) / groups;
  const Tensor by_group = mean(by_channel.view({x.size(0), groups, members}), {2});
  return (by_group + zeros({members}, x.device())).view(by_channel.shape());
}

/// A group's elements are neighbours in logical order.
Array exact_group_norm(const Arrays& in, const Attributes& a) {
  const Shape& shape = in[0].shape;
  const int64_t rows = shape[0] * a.integer("groups");
  Array grouped = in[0];
  grouped.shape = {rows, shape.count() / rows};
  const Array zeros({grouped.shape[1]});
  Array standardized = exactly("layer_norm", {grouped, exact::map(zeros, [](double /*zero*/) { return 1; }), zeros}, a);
  standardized.shape = shape;
  return exact::generate(shape,
                         [&](const Index& i) { return standardized.at(i) * in[1].values[i[1]] + in[2].values[i[1]]; });
}

const DescribedOp kGroupNorm({
    .name = "group_norm",
    .run = [](const Tensors& in,
              const Attributes& a) { return group_norm(in[0], a.integer("groups"), in[1], in[2], a.real("epsilon")); },
    .cases =
        [] {
          return on_maps([](OpCases& cases, const Shape& x) {
            const OpCase::Input each{{x[1]}, Drawn::Weight};
            for (const int64_t groups : {1, 3, 4}) {
              if (x[1] % groups == 0) cases.push_back({{{x}, each, each}, {{"groups", groups}, {"epsilon", 1e-3F}}});
            }
          });
        },
    .reference = exact_group_norm,
});

}  // namespace

Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& scale, const Tensor& bias, float epsilon) {
  const ContextScope scope({"group_norm", Context::current().layer});
  check_feature_map(x);
  DYSEG_CHECK(groups > 0 && x.size(1) % groups == 0, "the channels of input {} do not divide into {} groups", x.shape(),
              groups);
  check_channel_vector("scale", scale, x.size(1));
  check_channel_vector("bias", bias, x.size(1));
  const Shape per_channel{1, x.size(1), 1, 1};
  const auto narrow = [&](const Tensor& small) { return cast(small, x.dtype()); };
  const Tensor centred = x - narrow(group_means(x, groups));
  const Tensor gain = scale.view(per_channel) / sqrt(group_means(centred * centred, groups) + epsilon);
  return centred * narrow(gain) + narrow(bias.view(per_channel));
}

}  // namespace dyseg

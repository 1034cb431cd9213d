#include <dyseg/framework/launch.h>
#include <dyseg/ops/ops.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {
namespace {

struct MarkClass {
  const int32_t* labels;
  float* out;
  int64_t classes;
  DYSEG_HD void operator()(int64_t p, int64_t c) const { out[p * classes + c] = labels[p] == c ? 1.0F : 0.0F; }
};

const DescribedOp kOneHot({
    .name = "one_hot",
    .run = [](const Tensors& in, const Attributes& a) { return one_hot(in[0], a.integer("classes")); },
    .cases =
        [] {
          return on_maps([](OpCases& cases, const Shape& x) {
            cases.push_back({{labels_for(x)}, {{"classes", x[1]}}});
          });
        },
    .reference =
        [](const Arrays& in, const Attributes& a) {
          const Array& labels = in[0];
          return exact::generate({labels.shape[0], a.integer("classes"), labels.shape[1], labels.shape[2]},
                                 [&](const Index& i) {
                                   return labels.at({0, i[0], i[2], i[3]}) == static_cast<double>(i[1]);
                                 });
        },
    .has_gradient = false,
});

}  // namespace

Tensor one_hot(const Tensor& labels, int64_t classes) {
  const Op op(kOneHot, {labels}, {{"classes", classes}});
  DYSEG_CHECK(labels.rank() == 3 && classes > 0, "expected labels [N, H, W] and at least one class, got {} and {}",
              labels.shape(), classes);
  const Tensor y = empty({labels.size(0), classes, labels.size(1), labels.size(2)}, labels.device());
  for_each(y.device(), pixels_and_channels(y), MarkClass{labels.data<int32_t>(), y.mutable_data(), classes});
  return op.record(y);
}

}  // namespace dyseg

#include <dyseg/framework/launch.h>
#include <dyseg/ops/ops.h>

namespace dyseg {
namespace {

struct MarkClass {
  const int32_t* labels;
  float* out;
  int64_t classes;
  DYSEG_HD void operator()(int64_t p, int64_t c) const { out[p * classes + c] = labels[p] == c ? 1.0F : 0.0F; }
};

}  // namespace

Tensor one_hot(const Tensor& labels, int64_t classes) {
  const Op op("one_hot", {labels}, {{"classes", classes}});
  DYSEG_CHECK(labels.rank() == 3 && classes > 0, "expected labels [N, H, W] and at least one class, got {} and {}",
              labels.shape(), classes);
  const Tensor y = empty({labels.size(0), classes, labels.size(1), labels.size(2)}, labels.device());
  for_each(y.device(), pixels_and_channels(y), MarkClass{labels.data<int32_t>(), y.mutable_data(), classes});
  return op.record(y);
}

}  // namespace dyseg

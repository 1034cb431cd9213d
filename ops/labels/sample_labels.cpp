#include <dyseg/framework/launch.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

struct SampleWindow {
  const int32_t* labels;
  int32_t* small;
  Part part;
  Size2 size;
  Box window;
  DYSEG_HD void operator()(int64_t i, int64_t j) const {
    const int64_t row = (window.top + i) * part.whole.height / size.height - part.box.top;
    const int64_t column = (window.left + j) * part.whole.width / size.width - part.box.left;
    small[(window.top + i) * size.width + window.left + j] = labels[row * part.box.width + column];
  }
};

}  // namespace

void sample_labels(const Tensor& small, const Tensor& labels, const Part& part) {
  const Op op("sample_labels", {small, labels});
  DYSEG_CHECK(labels.shape() == Shape({1, part.box.height, part.box.width}), "labels {} are not the part",
              labels.shape());
  const Size2 size = small.plane();
  const auto first_from = [&](int64_t row, int64_t column) {
    return Size2((row * size.height + part.whole.height - 1) / part.whole.height,
                 (column * size.width + part.whole.width - 1) / part.whole.width);
  };
  const Box window =
      Box::between(first_from(part.box.top, part.box.left), first_from(part.box.bottom(), part.box.right()));
  for_each(small.device(), {window.height, window.width},
           SampleWindow{labels.data<int32_t>(), small.mutable_data<int32_t>(), part, size, window});
}

}  // namespace dyseg

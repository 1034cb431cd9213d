#include <dyseg/ops/labels/upsampled_logits.h>

namespace dyseg {
namespace {

struct ToClassRows {
  const float* pixels;
  float* rows;
  int64_t classes, width, pitch;
  DYSEG_HD void operator()(int64_t row, int64_t x) const {
    rows[row * pitch + x] = x < width ? pixels[(row / classes * width + x) * classes + row % classes] : 0;
  }
};

struct FromClassRows {
  const float* rows;
  float* pixels;
  int64_t classes, width, pitch;
  DYSEG_HD void operator()(int64_t row, int64_t x) const {
    pixels[(row / classes * width + x) * classes + row % classes] = rows[row * pitch + x];
  }
};

}  // namespace

UpsampledLogits::UpsampledLogits(const Tensor& coarse, Size2 size, bool align_corners)
    : vertical_(LinearTaps::between(coarse.size(2), size.height, align_corners)),
      horizontal_(LinearTaps::between(coarse.size(3), size.width, align_corners)),
      classes_(coarse.size(1)),
      dtype_(coarse.dtype()) {
  const Tensor widened = map_axis(coarse, 3, horizontal_);
  const int64_t pitch = (size.width + kRun - 1) / kRun * kRun;
  rows_ = empty({coarse.size(0), coarse.size(2) * classes_, pitch}, coarse.device());
  for_each(coarse.device(), {rows_.count() / pitch, pitch},
           ToClassRows{widened.data(), rows_.mutable_data(), classes_, size.width, pitch});
}

Tensor UpsampledLogits::coarse_gradient(const Tensor& rows_gradient) const {
  const Tensor widened = empty({rows_.size(0), classes_, vertical_.in, horizontal_.out}, rows_.device());
  const int64_t pitch = rows_.size(2);
  for_each(rows_.device(), {rows_.count() / pitch, horizontal_.out},
           FromClassRows{rows_gradient.data(), widened.mutable_data(), classes_, horizontal_.out, pitch});
  return map_axis(widened, 3, Transposed(horizontal_), dtype_);
}

}  // namespace dyseg

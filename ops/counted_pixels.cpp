#include <dyseg/ops/counted_pixels.h>

namespace dyseg {

Tensor counted_pixels(const Tensor& labels, int32_t ignore_index) {
  const Tensor mask = compare(labels, Comparison::NotEqual, static_cast<float>(ignore_index));
  return cast(mask, DType::Float32).view({labels.size(0), 1, labels.size(1), labels.size(2)});
}

Tensor labels_where(const Tensor& kept, const Tensor& labels, int32_t ignore_index) {
  return where(kept.view(labels.shape()), labels, from_vector<int32_t>({}, {ignore_index}, labels.device()));
}

PixelMean& PixelMean::add(const Tensor& values, const Tensor& counted) {
  const Tensor total = sum(values * counted);
  total_ = total_.defined() ? total_ + total : total;
  count_ = count_.defined() ? count_ + sum(counted) : sum(counted);
  return *this;
}

Tensor PixelMean::value() const {
  constexpr float kLostInAnyCount = 1e-8F;
  return sum_over_ranks(total_) / (sum_over_ranks(count_) + kLostInAnyCount);
}

}  // namespace dyseg

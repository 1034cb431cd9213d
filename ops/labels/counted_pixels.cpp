#include <dyseg/framework/replay/live_values.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {

Tensor counted_pixels(const Tensor& labels, int32_t ignore_index) {
  const Tensor mask = compare(labels, Comparison::NotEqual, static_cast<float>(ignore_index));
  return cast(mask, DType::Float32).view({labels.size(0), 1, labels.size(1), labels.size(2)});
}

Tensor labels_where(const Tensor& kept, const Tensor& labels, int32_t ignore_index) {
  // An ordinary upload would keep the step out of a graph, and full() takes a float, which not every index fits.
  const Tensor ignored = live_tensor({}, labels.device(), DType::Int32,
                                     [ignore_index](void* to) { *static_cast<int32_t*>(to) = ignore_index; });
  return where(kept.view(labels.shape()), labels, ignored);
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

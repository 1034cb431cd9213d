#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/ops/ops.h>

namespace dyseg {

Tensor sum_over_ranks(const Tensor& x) {
  if (!GlobalBatch::active()) return x;
  const Op op("sum_over_ranks", {x});
  const Tensor total = x.clone();
  backend(x.device()).sum_over_ranks(total.mutable_data(), total.count(), false);
  return op.record(total, [](const Tensor& dy, Grads& grads) { grads.add(0, dy); });
}

Tensor mean_over_ranks(const Tensor& x) {
  return GlobalBatch::active() ? sum_over_ranks(x) / static_cast<float>(rank_count()) : x;
}

}  // namespace dyseg

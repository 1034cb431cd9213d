#include <cmath>

#include <dyseg/engine/weights/weight_checks.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/ops/ops.h>

namespace dyseg {

void require_finite_weights(const Module& network, int64_t iteration) {
  const NoGrad no_grad;
  for (const auto& [name, tensor] : network.state()) {
    if (std::isfinite(sum(tensor).item())) continue;
    throw Error(
        "{} stopped being finite by iteration {}. Earlier checkpoints are intact. Try a lower learning_rate, or "
        "warmup_iters.",
        name, iteration);
  }
}

void require_same_weights_on_all_ranks(const Module& network) {
  if (rank_count() == 1) return;
  size_t hash = 0;
  for (const auto& [name, tensor] : network.state()) {
    const Tensor on_host = tensor.to(Device::cpu());
    hash = hash * 31 + std::hash<std::string_view>()({static_cast<const char*>(on_host.raw()), on_host.bytes()});
  }
  if (from_first_rank(std::to_string(hash)) != std::to_string(hash)) {
    throw Error(
        "its weights differ from rank 0's. Do all ranks have the same config, pretrained file and kind of device?");
  }
}

}  // namespace dyseg

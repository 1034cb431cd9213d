#include <algorithm>
#include <cmath>

#include <dyseg/engine/weights/weight_loading.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>
#include <dyseg/ops/ops.h>

namespace dyseg {

void require_fit(const NamedTensors& own, const NamedTensors& stored, const std::string& path) {
  constexpr size_t kMostNamesShown = 4;
  std::vector<std::string> missing;
  std::vector<std::string> misshapen;
  std::vector<std::string> extra;
  for (const auto& [name, tensor] : own) {
    if (!stored.contains(name)) {
      missing.push_back(name);
    } else if (stored.at(name).shape() != tensor.shape()) {
      misshapen.push_back(fmt::format("{} is {} but must be {}", name, stored.at(name).shape(), tensor.shape()));
    }
  }
  for (const auto& [name, tensor] : stored) {
    if (!own.contains(name)) extra.push_back(name);
  }
  std::string report;
  if (!misshapen.empty()) report += "\n  of another shape: " + join(misshapen, kMostNamesShown);
  if (!missing.empty()) report += "\n  missing from the file: " + join(missing, kMostNamesShown);
  if (!extra.empty()) report += "\n  not in the model: " + join(extra, kMostNamesShown);
  if (!report.empty())
    throw InputError("{}: the weights do not fit the model. Check the config's model and num_classes.{}", path, report);
}

std::vector<int64_t> bands_for_color(int64_t color, int64_t bands) {
  std::vector<int64_t> chosen{color % bands};
  for (int64_t band = color + 3; band < bands; band += 3) chosen.push_back(band);
  return chosen;
}

void spread_over_bands(NamedTensors& stored, const NamedTensors& own) {
  const auto is_for_rgb = [&](const auto& entry) {
    const Shape& wanted = entry.second.shape();
    return wanted.rank() == 4 && wanted[1] != 3 && stored.contains(entry.first) &&
           stored.at(entry.first).shape() == wanted.with(1, 3);
  };
  if (std::ranges::count_if(own, is_for_rgb) != 1) return;
  const auto& [name, wanted] = *std::ranges::find_if(own, is_for_rgb);
  const int64_t bands = wanted.size(1);
  const int64_t taps = wanted.plane().area();
  const std::vector<float> before = stored.at(name).to_vector();
  std::vector<float> after(wanted.count());
  for (int64_t i = 0; i < std::ssize(before); ++i) {
    const std::vector<int64_t> sharing = bands_for_color(i / taps % 3, bands);
    for (const int64_t band : sharing)
      after[(i / taps / 3 * bands + band) * taps + i % taps] += before[i] / static_cast<float>(sharing.size());
  }
  stored.at(name) = from_vector(wanted.shape(), after);
  log_info("The pretrained {} is for RGB, and is spread over {} bands.", name, bands);
}

void load_strictly(Module& module, NamedTensors tensors, Device device, const std::string& path) {
  require_fit(module.state(), tensors, path);
  module.load(std::move(tensors), device);
}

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
    const Tensor on_host = tensor.detach().to(Device::cpu());
    hash = hash * 31 + std::hash<std::string_view>()({static_cast<const char*>(on_host.raw()), on_host.bytes()});
  }
  if (from_first_rank(std::to_string(hash)) != std::to_string(hash)) {
    throw Error(
        "its weights differ from rank 0's. Do all ranks have the same config, pretrained file and kind of device?");
  }
}

}  // namespace dyseg

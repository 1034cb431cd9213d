#include <dyseg/engine/weights/weight_loading.h>
#include <dyseg/framework/support/text.h>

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

void load_strictly(Module& module, NamedTensors tensors, Device device, const std::string& path) {
  require_fit(module.state(), tensors, path);
  module.load(std::move(tensors), device);
}

}  // namespace dyseg

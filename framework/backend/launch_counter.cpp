#include <cstdlib>

#include <cxxabi.h>

#include <dyseg/framework/backend/launch_counter.h>
#include <dyseg/framework/launch_detail.h>
#include <dyseg/framework/memory/tensor_impl.h>

namespace dyseg {
namespace {

std::string readable(const char* mangled_name) {
  const std::unique_ptr<char, void (*)(void*)> text(abi::__cxa_demangle(mangled_name, nullptr, nullptr, nullptr),
                                                    std::free);
  std::string name = text ? text.get() : mangled_name;
  for (const std::string_view scope : {"dyseg::", "detail::", "(anonymous namespace)::"}) {
    for (size_t at = name.find(scope); at != std::string::npos; at = name.find(scope)) name.erase(at, scope.size());
  }
  return name;
}

size_t bytes_of(std::initializer_list<Tensor> operands) {
  size_t bytes = 0;
  for (const Tensor& operand : operands) bytes += operand.defined() ? operand.bytes() : 0;
  return bytes;
}

}  // namespace

Traffic WorkCount::all_kernels() const {
  Traffic total;
  for (const auto& [name, traffic] : kernels)
    total = {total.launches + traffic.launches, total.bytes + traffic.bytes, total.wide_bytes + traffic.wide_bytes};
  return total;
}

size_t WorkCount::conversion_bytes() const {
  size_t bytes = 0;
  for (const auto& [name, traffic] : kernels)
    bytes += name.find("ConvertFloats") == std::string::npos ? 0 : traffic.bytes;
  return bytes;
}

void LaunchCounter::charge(Traffic& traffic, size_t bytes) {
  ++traffic.launches;
  traffic.bytes += bytes;
  forget_addresses();
}

void LaunchCounter::forget_addresses() {
  taken_.clear();
  taken_bytes_.clear();
}

void LaunchCounter::on_address_taken(const Tensor& tensor, bool for_writing) {
  if (tensor.device() != Device::cpu() && taken_.emplace(tensor.impl().storage.get(), for_writing).second)
    taken_bytes_[size_of(tensor.dtype())] += tensor.bytes();
}

void LaunchCounter::note_kernel(const char* mangled_name, int lanes) {
  auto* const counter = find<LaunchCounter>();
  if (counter == nullptr) return;
  Traffic& traffic = counter->count_.kernels[readable(mangled_name)];
  size_t all = 0;
  for (const auto& [element, bytes] : counter->taken_bytes_) {
    all += bytes;
    if (element * lanes >= detail::kWidestAccess) traffic.wide_bytes += bytes;
  }
  counter->charge(traffic, all);
}

void LaunchCounter::note_library_call(const char* name, std::initializer_list<Tensor> operands) {
  if (auto* counter = find<LaunchCounter>()) counter->charge(counter->count_.kernels[name], bytes_of(operands));
}

void LaunchCounter::note_product() {
  if (auto* counter = find<LaunchCounter>()) {
    ++counter->count_.products;
    counter->forget_addresses();
  }
}

void LaunchCounter::note_attention_pass(bool is_fused) {
  if (auto* counter = find<LaunchCounter>()) {
    ++counter->count_.attention_passes;
    counter->count_.fused_attention_passes += is_fused ? 1 : 0;
  }
}

void LaunchCounter::note_copy(size_t bytes, bool within_device) {
  if (auto* counter = find<LaunchCounter>()) {
    if (within_device) counter->charge(counter->count_.kernels["copy"], 2 * bytes);
    counter->forget_addresses();
  }
}

void LaunchCounter::note_graph_launch() {
  if (auto* counter = find<LaunchCounter>()) ++counter->count_.graph_launches;
}

void detail::note_launch(const std::type_info& kernel, int lanes) { LaunchCounter::note_kernel(kernel.name(), lanes); }

}  // namespace dyseg

#include <cstdlib>

#include <cxxabi.h>

#include <dyseg/framework/backend/tally.h>
#include <dyseg/framework/launch_detail.h>
#include <dyseg/framework/memory/tensor_impl.h>
#include <dyseg/framework/support/thread_modes.h>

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
    bytes += name.find("ConvertReals") == std::string::npos ? 0 : traffic.bytes;
  return bytes;
}

Tally::Tally() : outer_(std::exchange(modes().tally, this)) {}
Tally::~Tally() { modes().tally = outer_; }

void Tally::charge(Traffic& traffic, size_t bytes) {
  ++traffic.launches;
  traffic.bytes += bytes;
  forget_addresses();
}

void Tally::forget_addresses() {
  taken_.clear();
  taken_bytes_.clear();
}

void Tally::note_address(const Tensor& tensor, bool for_writing) {
  if (modes().tally == nullptr || tensor.device() == Device::cpu()) return;
  if (modes().tally->taken_.emplace(tensor.impl().storage.get(), for_writing).second)
    modes().tally->taken_bytes_[size_of(tensor.dtype())] += tensor.bytes();
}

void Tally::note_kernel(const char* mangled_name, int lanes) {
  Tally* const tally = modes().tally;
  if (tally == nullptr) return;
  Traffic& traffic = tally->count_.kernels[readable(mangled_name)];
  size_t all = 0;
  for (const auto& [element, bytes] : tally->taken_bytes_) {
    all += bytes;
    if (element * lanes >= detail::kWidestAccess) traffic.wide_bytes += bytes;
  }
  tally->charge(traffic, all);
}

void Tally::note_library_call(const char* name, std::initializer_list<Tensor> operands) {
  if (modes().tally != nullptr) modes().tally->charge(modes().tally->count_.kernels[name], bytes_of(operands));
}

void Tally::note_product() {
  if (modes().tally == nullptr) return;
  ++modes().tally->count_.products;
  modes().tally->forget_addresses();
}

void Tally::note_attention_pass(bool is_fused) {
  if (modes().tally == nullptr) return;
  ++modes().tally->count_.attention_passes;
  modes().tally->count_.fused_attention_passes += is_fused ? 1 : 0;
}

void Tally::note_copy(size_t bytes, bool within_device) {
  if (modes().tally == nullptr) return;
  if (within_device) modes().tally->charge(modes().tally->count_.kernels["copy"], 2 * bytes);
  modes().tally->forget_addresses();
}

void Tally::note_graph_launch() {
  if (modes().tally != nullptr) ++modes().tally->count_.graph_launches;
}

void detail::note_launch(const std::type_info& kernel, int lanes) { Tally::note_kernel(kernel.name(), lanes); }

}  // namespace dyseg

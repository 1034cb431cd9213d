#include <set>

#include <fmt/format.h>
#include <omp.h>

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/device.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/ranks/machine_share.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

DeviceChoice start(Device device) {
  return {device, fmt::format("{} ({})", device.name(), backend(device).describe())};
}

/// This rank's GPU, if it wants one and sees any. Every rank must call it.
std::optional<Device> gpu_of_rank(std::string_view request) {
  const std::vector<std::string> own = request == "cpu" ? std::vector<std::string>() : gpu_ids();
  std::vector<std::vector<std::string>> visible;
  std::set<std::string> all;
  for (const std::string& ids : from_local_ranks(fmt::format("{}", fmt::join(own, " ")))) {
    visible.push_back(ids.empty() ? std::vector<std::string>() : split(ids, " "));
    all.insert(visible.back().begin(), visible.back().end());
  }
  if (own.empty()) return std::nullopt;
  if (request != "auto" && request != "cuda" && request != "gpu")
    throw InputError("ranks take the GPUs in turn, so --device must be auto, cuda or cpu, not '{}'", request);
  const auto ordinals = deal_gpus(visible);
  if (!ordinals) {  // NCCL cannot share one.
    throw InputError(
        "{} ranks run on this machine, which shows them {} GPUs, and each needs its own. Start one rank for each GPU, "
        "or use --device cpu.",
        local_rank_count(), all.size());
  }
  return Device::cuda(ordinals->at(local_rank()));
}

}  // namespace

std::string Device::name() const {
  if (kind == Kind::Cuda) return fmt::format("cuda:{}", index);
  return kind == Kind::Cpu ? "cpu" : "meta";
}

DeviceChoice choose_device(std::string_view request) {
  if (const auto gpu = rank_count() > 1 ? gpu_of_rank(request) : std::nullopt) return start(*gpu);
  if (request == "cpu") return start(Device::cpu());
  if (request == "auto") {
    try {
      return start(Device::cuda());
    } catch (const Error& error) {
      DeviceChoice choice = start(Device::cpu());
      choice.description += fmt::format("; no GPU, as {}", error.what());
      return choice;
    }
  }
  const auto parts = split(request, ":");
  const auto index = parts.size() == 2 ? parse_integer(parts[1]) : 0;
  if ((parts[0] != "cuda" && parts[0] != "gpu") || parts.size() > 2 || !index || *index < 0 || *index > 1023) {
    throw InputError("unknown device '{}'. Use auto, cpu, cuda or cuda:N.", request);
  }
  try {
    return start(Device::cuda(static_cast<int>(*index)));
  } catch (const Error& error) {
    throw Error("cannot use device {}: {}. Use --device cpu to run without a GPU.", request, error.what());
  }
}

void configure(Device device, const ComputeOptions& options) { backend(device).configure(options); }

ComputeOptions options_of(Device device) { return backend(device).options(); }
bool supports(Device device, Precision precision) { return backend(device).supports(precision); }
std::string identity_of(Device device) { return backend(device).identity(); }
void release_cache(Device device) { backend(device).allocator().release_cache(); }

const char* name_of(Precision precision) {
  constexpr const char* kNames[] = {"fp32", "tf32", "bf16"};
  return kNames[static_cast<int>(precision)];
}

void check_sum_over_ranks(Device device) {
  if (device == Device::cpu() && rank_count() == 1) return;
  const Tensor ones = full({3}, 1, device);
  backend(device).sum_over_ranks(ones.mutable_data(), ones.count(), false);
  const float total = ones.to_vector()[2];
  DYSEG_CHECK(total == static_cast<float>(rank_count()), "the sum of 1 over {} ranks came out as {}", rank_count(),
              total);
}

void synchronize(Device device) { backend(device).synchronize(); }

MemoryStats memory_stats(Device device) { return backend(device).allocator().stats(); }
void reset_peak_memory(Device device) { backend(device).allocator().reset_peaks(); }
void set_memory_limit(Device device, size_t bytes) { backend(device).allocator().set_limit(bytes); }

void set_thread_count(int count) {
  DYSEG_CHECK(count > 0, "the thread count must be at least 1, not {}", count);
  omp_set_num_threads(count);
}

int thread_count() { return omp_get_max_threads(); }

}  // namespace dyseg

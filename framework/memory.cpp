#include <atomic>
#include <mutex>

#include <malloc.h>

#include <dyseg/framework/backend.h>
#include <dyseg/framework/memory.h>
#include <dyseg/framework/ranks.h>
#include <dyseg/framework/system_memory.h>
#include <dyseg/framework/text.h>

namespace dyseg {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

/// The resident memory that no allocator counts.
std::atomic<size_t> process_overhead = 0;

size_t less(size_t total, size_t part) { return total - std::min(total, part); }

/// Code that has not run yet, oneDNN's kernels, stacks and the graph. A GPU's libraries and pinned buffers take far
/// more.
size_t growth_allowance(Device device) {
  return (device == Device::cpu() ? 24 : 768) * kMiB + thread_count() * kMiB + (rank_count() > 1 ? 48 * kMiB : 0);
}

}  // namespace

void limit_memory(Device device, const MemoryLimits& limits) {
#ifdef __GLIBC__
  // Fixed thresholds: a loader reuses its images' memory without page faults, and large buffers go back at once.
  mallopt(M_MMAP_THRESHOLD, 4 * kMiB);
  mallopt(M_TRIM_THRESHOLD, 12 * kMiB);
#endif
  const bool separate = device != Device::cpu();
  const size_t resident = resident_bytes();
  size_t host = limits.host.value_or(resident + available_host_bytes() / local_rank_count());
  if (limits.device && !separate) host = limits.host ? std::min(host, *limits.device) : *limits.device;
  process_overhead = less(resident, memory_stats(Device::cpu()).reserved) + growth_allowance(device);
  if (host <= process_overhead) {
    throw InputError("a memory limit of {} leaves nothing: the program itself needs {}. Raise {}.", format_bytes(host),
                     format_bytes(process_overhead), separate ? "--host_memory_limit" : "--memory_limit");
  }
  set_memory_limit(Device::cpu(), host - process_overhead);
  if (!separate) return;
  set_memory_limit(device, std::min(limits.device.value_or(SIZE_MAX),
                                    memory_stats(device).reserved + backend(device).available_bytes()));
}

MemoryOutlook::MemoryOutlook(Device device, MemoryNeed need) : separate_(device != Device::cpu()) {
  const auto use = [](Device where, size_t tensors, size_t other, size_t overhead) {
    const MemoryStats now = memory_stats(where);
    return Use{backend(where).allocator().room_for(now.allocated + tensors) + now.set_aside + other + overhead,
               now.limit == SIZE_MAX ? SIZE_MAX / 2 : now.limit + overhead};
  };
  on_host_ = use(Device::cpu(), separate_ ? 0 : need.tensors, need.host, process_overhead);
  if (separate_) on_device_ = use(device, need.tensors, 0, 0);
}

MemoryNeed MemoryOutlook::spare() const { return {(separate_ ? on_device_ : on_host_).spare(), on_host_.spare()}; }

std::string MemoryOutlook::describe() const {
  const auto text = [](const Use& use) {
    constexpr size_t kMargin = 24 * kMiB;  // Of the allowances, what a job normally leaves untouched.
    return fmt::format("{} MiB of {}", less(use.peak, use.fits() ? kMargin : 0) / kMiB,
                       use.limit >= SIZE_MAX / 2 ? "no limit" : format_bytes(use.limit));
  };
  return separate_ ? fmt::format("{} on the GPU, and {} on the host", text(on_device_), text(on_host_))
                   : text(on_host_);
}

std::string MemoryOutlook::least_limits() const {
  // A little more, because the program's own size varies from start to start.
  const auto flag = [](const char* name, const Use& use) {
    return fmt::format("--{} {}MiB", name, use.peak / kMiB + 4);
  };
  if (!separate_) return flag("memory_limit", on_host_);
  return flag("memory_limit", on_device_) + " " + flag("host_memory_limit", on_host_);
}

HostReservation::HostReservation(size_t bytes) : bytes_(bytes) { backend(Device::cpu()).allocator().set_aside(bytes); }

HostReservation::~HostReservation() {
#ifdef __GLIBC__
  if (bytes_ >= 16 * kMiB) malloc_trim(0);  // Or what the libraries freed would stay resident.
#endif
  backend(Device::cpu()).allocator().give_back(bytes_);
}

size_t dry_run_peak(Device target, const std::function<void()>& work) {
  static std::mutex mutex;  // There is one meta allocator.
  const std::lock_guard lock(mutex);
  imitate_on_meta(&backend(target));
  const std::shared_ptr<void> until_done(nullptr, [](void* /*nothing*/) { imitate_on_meta(nullptr); });
  reset_peak_memory(Device::meta());
  const size_t before = memory_stats(Device::meta()).allocated;
  work();
  return memory_stats(Device::meta()).peak_allocated - before;
}

}  // namespace dyseg

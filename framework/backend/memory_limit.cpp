#include <atomic>
#include <mutex>

#include <malloc.h>

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/backend/memory_limit.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/scopes.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/machine.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

/// The resident memory that no allocator counts.
std::atomic<size_t> process_overhead = 0;

/// What limit_memory() last found.
struct HostBudget {
  size_t limit, overhead, heap;
  const char* flag;
};
std::optional<HostBudget> host_budget;
std::mutex host_budget_mutex;

size_t less(size_t total, size_t part) { return total - std::min(total, part); }

/// A little more than the peak, because the program's own size varies from start to start.
size_t least_limit_mib(size_t peak) { return peak / kMiB + 4; }

/// Code that has not run yet, oneDNN's kernels, stacks and the graph. A GPU's libraries and pinned buffers take far
/// more.
size_t growth_allowance(Device device) {
  return (device == Device::cpu() ? 24 : 768) * kMiB + thread_count() * kMiB + (rank_count() > 1 ? 48 * kMiB : 0);
}

size_t heap_bytes() {
#ifdef __GLIBC__
  const auto heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
#else
  return 0;
#endif
}

void leave_the_rest_to_tensors(const HostBudget& budget, size_t overhead) {
  if (budget.limit <= overhead) {
    throw InputError(
        "a memory limit of {} leaves nothing: the program and its lists of files take {}. It needs more than --{} "
        "{}MiB.",
        format_bytes(budget.limit), format_bytes(overhead), budget.flag, overhead / kMiB + 4);
  }
  process_overhead = overhead;
  set_memory_limit(Device::cpu(), budget.limit - overhead);
}

/// Past a cgroup's limit, the kernel would end the job without a word.
size_t within_cgroups(size_t wanted, size_t resident) {
  const size_t room = resident + cgroup_room_bytes();
  if (wanted > room)
    log_warning("The memory limit is lowered to {}, which is all that the job's cgroup allows.", format_bytes(room));
  return std::min(wanted, room);
}

}  // namespace

void count_heap_growth() {
  constexpr size_t kInAllowance = 4 * kMiB;
  const std::lock_guard lock(host_budget_mutex);
  if (!host_budget) return;
  const size_t growth = less(heap_bytes(), host_budget->heap + kInAllowance);
  if (growth == 0) return;
#ifdef __GLIBC__
  malloc_trim(0);  // Or what was freed on the way would stay resident, uncounted.
#endif
  leave_the_rest_to_tensors(*host_budget, host_budget->overhead + growth);
}

void count_library(size_t bytes) {
  const std::lock_guard lock(host_budget_mutex);
  if (!host_budget) return;
  host_budget->overhead += bytes;
  leave_the_rest_to_tensors(*host_budget, process_overhead + bytes);
}

void limit_memory(Device device, const MemoryLimits& limits) {
  const bool separate = device != Device::cpu();
  const size_t resident = resident_bytes();
  std::optional<size_t> wanted = limits.host;
  if (limits.device && !separate) wanted = std::min(*limits.device, wanted.value_or(SIZE_MAX));
  const HostBudget budget{
      wanted ? within_cgroups(*wanted, resident) : resident + available_host_bytes() / local_rank_count(),
      less(resident, memory_stats(Device::cpu()).reserved) + growth_allowance(device), heap_bytes(),
      separate ? "host_memory_limit" : "memory_limit"};
  leave_the_rest_to_tensors(budget, budget.overhead);
  const std::lock_guard lock(host_budget_mutex);
  host_budget = budget;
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
    // A job that fits within its last few MiB needs no more than it has.
    const size_t mib = std::min(least_limit_mib(use.peak), use.fits() ? (use.limit + kMiB - 1) / kMiB : SIZE_MAX);
    return fmt::format("{} MiB of {}", mib, use.limit >= SIZE_MAX / 2 ? "no limit" : format_bytes(use.limit));
  };
  return separate_ ? fmt::format("{} on the GPU, and {} on the host", text(on_device_), text(on_host_))
                   : text(on_host_);
}

std::string MemoryOutlook::least_limits() const {
  const auto flag = [](const char* name, const Use& use) {
    return fmt::format("--{} {}MiB", name, least_limit_mib(use.peak));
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
  const AtScopeEnd until_done([] { imitate_on_meta(nullptr); });
  reset_peak_memory(Device::meta());
  const size_t before = memory_stats(Device::meta()).allocated;
  work();
  return memory_stats(Device::meta()).peak_allocated - before;
}

}  // namespace dyseg

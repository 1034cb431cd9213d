// Memory limits, and what it takes to plan under them.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include <dyseg/framework/device.h>

namespace dyseg {

struct MemoryLimits {
  std::optional<size_t> device = {};  ///< On the CPU, of the process's resident memory.
  std::optional<size_t> host = {};    ///< Of resident memory, beside a GPU.
};

/// A limit that is left out is what is available now, shared among the job's processes on this machine.
void limit_memory(Device device, const MemoryLimits& limits);

/// Takes what the heap has grown by since limit_memory(), as by lists of files, off the tensors' limit. Throws
/// InputError if nothing is left. Call it while no reservation is held, or that would count twice.
void count_heap_growth();

/// The same for a library that was loaded on demand.
void count_library(size_t bytes);

/// What a piece of work will take, on top of what is held now.
struct MemoryNeed {
  size_t tensors = 0;  ///< On the device.
  size_t host = 0;     ///< Images, decoders and other buffers.
};

/// The peaks that a need leads to.
class MemoryOutlook {
 public:
  MemoryOutlook(Device device, MemoryNeed need);

  bool fits() const { return on_device_.fits() && on_host_.fits(); }
  /// Of what --memory_limit bounds.
  size_t peak() const { return separate_ ? on_device_.peak : on_host_.peak; }
  /// What is left under the limits.
  MemoryNeed spare() const;
  /// "1200 MiB of 2048 MiB".
  std::string describe() const;
  /// "--memory_limit 2300MiB": the least flags under which it would fit.
  std::string least_limits() const;

 private:
  struct Use {
    bool fits() const { return peak <= limit; }
    size_t spare() const { return fits() ? limit - peak : 0; }
    size_t peak = 0, limit = 0;
  };

  bool separate_;
  Use on_device_, on_host_;
};

/// While it lives, tensors leave `bytes` of the host's limit to memory that libraries allocate. Throws OutOfMemory.
class HostReservation {
 public:
  explicit HostReservation(size_t bytes);
  ~HostReservation();
  HostReservation(const HostReservation&) = delete;
  HostReservation& operator=(const HostReservation&) = delete;

 private:
  size_t bytes_;
};

/// Runs `work`, which makes its tensors on the meta device, as `target` would. Returns the most bytes that they held.
size_t dry_run_peak(Device target, const std::function<void()>& work);

}  // namespace dyseg

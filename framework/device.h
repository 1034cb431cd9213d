#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace dyseg {

/// Where a tensor lives. `meta` has shapes but no values: launchers do nothing there while the allocator counts.
struct Device {
  enum class Kind { Cpu, Cuda, Meta };

  static constexpr Device cpu() { return {Kind::Cpu, 0}; }
  static constexpr Device cuda(int ordinal = 0) { return {Kind::Cuda, ordinal}; }
  static constexpr Device meta() { return {Kind::Meta, 0}; }

  auto operator<=>(const Device&) const = default;
  /// "cpu", "cuda:0" or "meta".
  std::string name() const;

  Kind kind = Kind::Cpu;
  int index = 0;
};

struct DeviceChoice {
  Device device;
  std::string description;  ///< For the log: what the device is and, if `auto` found no GPU, why.
};

/// Takes "auto", "cpu", "cuda" or "cuda:N" ("gpu" is PaddleSeg's word for cuda), and starts that back end.
DeviceChoice choose_device(std::string_view request);

/// Waits until the device has done the work that it was given.
void synchronize(Device device);

/// Bytes that a device's allocator has handed out (allocated) and has taken from the system (reserved).
struct MemoryStats {
  size_t allocated = 0;
  size_t peak_allocated = 0;
  size_t reserved = 0;
  size_t peak_reserved = 0;
  int64_t raw_allocations = 0;
};

MemoryStats memory_stats(Device device);
void reset_peak_memory(Device device);
/// Caps the reserved bytes. An allocation that cannot fit throws OutOfMemory.
void set_memory_limit(Device device, size_t bytes);

/// The threads that CPU ops started from the calling thread use.
void set_thread_count(int count);
int thread_count();

}  // namespace dyseg

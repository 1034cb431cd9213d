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

/// How convolutions and matrix products round. With Bf16, convolutions also give bfloat16 activations; weights,
/// statistics and losses stay float32.
enum class Precision { Fp32, Tf32, Bf16 };

/// How a GPU is driven. Plain moves one element a thread, and has cuDNN do one thing a call. Eager has wide kernels and
/// fused convolutions. With Graphs, the engine also replays work that repeats as a CUDA graph. Unless they have to be
/// deterministic, both time cuDNN's engines for such work.
enum class GpuPath { Plain, Eager, Graphs };

/// A CPU takes Fp32 and Bf16. It ignores the rest: it repeats and fuses.
struct ComputeOptions {
  Precision precision = Precision::Fp32;
  bool deterministic = true;  ///< Only cuDNN engines that repeat bit for bit.
  bool autotune = false;      ///< Time cuDNN's best-ranked engines, and keep the fastest.
  bool fused_norm = false;    ///< Our kernels for batch norm, shortcut and ReLU, in the place of cuDNN's.
  GpuPath path = GpuPath::Plain;
};

/// A device that lacks the precision, or gains nothing by it, takes Fp32 with a note. Tf32 on the CPU is an InputError.
void configure(Device device, const ComputeOptions& options);
/// "fp32", "tf32" or "bf16".
const char* name_of(Precision precision);
/// How many GPUs the process sees. Zero if they cannot be used.
int gpu_count();

/// Waits until the device has done the work that it was given.
void synchronize(Device device);

/// Bytes that a device's allocator has handed out (allocated) and has taken from the system (reserved).
struct MemoryStats {
  size_t allocated = 0;
  size_t peak_allocated = 0;
  size_t reserved = 0;
  size_t peak_reserved = 0;
  int64_t raw_allocations = 0;
  size_t set_aside = 0;  ///< Counts against the limit, for memory that is not in tensors.
  size_t limit = SIZE_MAX;
};

MemoryStats memory_stats(Device device);
void reset_peak_memory(Device device);
/// Caps the reserved bytes. An allocation that cannot fit throws OutOfMemory.
void set_memory_limit(Device device, size_t bytes);

/// The threads that CPU ops started from the calling thread use.
void set_thread_count(int count);
int thread_count();

/// What configure() last set.
ComputeOptions options_of(Device device);
/// False for a GPU that lacks the precision, and computes in fp32 instead.
bool supports(Device device, Precision precision);
/// Of a GPU: the card, its driver and cuDNN, exactly.
std::string identity_of(Device device);
/// Gives the allocator's idle memory back to the system.
void release_cache(Device device);

}  // namespace dyseg

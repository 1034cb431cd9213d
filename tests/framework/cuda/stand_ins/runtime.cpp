// The CUDA runtime: devices and memory.
#include <bit>
#include <cstring>
#include <fstream>
#include <map>
#include <utility>

#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include "runtime.h"

namespace stand_in {
namespace {

using Regions = std::map<const char*, size_t>;

struct Gpu {
  Regions memory, pinned;
  size_t taken = 0;
};

Gpu& gpu() {
  static Gpu& only = *new Gpu;  // Static tensors outlive destructors.
  return only;
}

bool holds(const Regions& regions, const void* address, size_t bytes) {
  const auto* first = static_cast<const char*>(address);
  const auto after = regions.upper_bound(first);
  return after != regions.begin() && first + bytes <= std::prev(after)->first + std::prev(after)->second;
}

void set_poison([[maybe_unused]] void* address, [[maybe_unused]] size_t bytes, [[maybe_unused]] bool accessible) {
#ifdef __SANITIZE_ADDRESS__
  (accessible ? __asan_unpoison_memory_region : __asan_poison_memory_region)(address, bytes);
#endif
}

void* map_region(Regions& regions, size_t bytes, int access) {
  void* address = mmap(nullptr, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  regions.emplace(static_cast<char*>(address), bytes);
  return address;
}

}  // namespace

int number_in(const char* variable, int otherwise) {
  const char* text = std::getenv(variable);
  return text == nullptr ? otherwise : std::stoi(text);
}

Counters& counters() {
  static Counters all;
  return all;
}

Faults& faults() {
  static Faults all{.skips_barriers = number_in("STAND_IN_SKIPS_BARRIERS", 0) != 0,
                    .loses_an_image = number_in("STAND_IN_LOSES_AN_IMAGE", 0) != 0,
                    .nccl_stalls_after = number_in("STAND_IN_NCCL_STALLS_AFTER", INT32_MAX)};
  return all;
}

void log_work(const char* line) {
  if (const char* file = std::getenv("STAND_IN_LOG")) std::ofstream(file, std::ios::app) << line << '\n';
}

std::string& last_refusal() {
  static std::string reason;
  return reason;
}

void require(bool condition, const char* reason) {
  if (!condition) throw Refusal{reason};
}

void require_device_memory(const void* address, size_t bytes, size_t alignment) {
  require(holds(gpu().memory, address, bytes), "a pointer is not to device memory");
  require(reinterpret_cast<uintptr_t>(address) % alignment == 0, "a pointer is misaligned");
}

cudaError_t& last_error() {
  static thread_local cudaError_t error = cudaSuccess;
  return error;
}

void set_device_memory_accessible(bool accessible) {
  for (const auto& [address, bytes] : gpu().memory)
    mprotect(const_cast<char*>(address), bytes, accessible ? PROT_READ | PROT_WRITE : PROT_NONE);
}

void mark(void* address, size_t bytes, bool accessible) {
  enqueue(main_stream(), [=] { set_poison(address, bytes, accessible); });
}

float rounded_to_tf32(float value) {
  return std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000) & ~0x1fffU);
}

}  // namespace stand_in

using namespace stand_in;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
cudaError_t cudaDriverGetVersion(int* version) {
  *version = number_in("STAND_IN_DRIVER", number_in("STAND_IN_GPUS", 0) == 0 ? 0 : CUDART_VERSION);
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver < CUDART_VERSION) return cudaErrorInsufficientDriver;
  *count = number_in("STAND_IN_GPUS", 0);
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {};
  std::strncpy(properties->name, "stand-in", sizeof properties->name);
  properties->major = number_in("STAND_IN_CAPABILITY", 90) / 10;
  properties->minor = number_in("STAND_IN_CAPABILITY", 90) % 10;
  properties->uuid.bytes[0] = static_cast<char>(number_in("STAND_IN_FIRST_GPU", 0) + device);
  properties->multiProcessorCount = 2;  // So that the grids of small tests are too large to be resident.
  properties->totalGlobalMem = faults().capacity;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  static const int count = number_in("STAND_IN_GPUS", 0);
  return call([&] { require(device >= 0 && device < count, "no such device"); });
}

cudaError_t cudaGetLastError() { return std::exchange(last_error(), cudaSuccess); }
const char* cudaGetErrorName(cudaError_t /*error*/) { return "cudaError"; }
const char* cudaGetErrorString(cudaError_t /*error*/) { return last_refusal().c_str(); }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *total = faults().capacity;
  *free = *total - std::min(*total, gpu().taken);
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** address, size_t bytes) {
  if (call([] { require_no_capture("cudaMalloc"); }) != cudaSuccess) return last_error();
  if (gpu().taken + bytes > faults().capacity) return last_error() = cudaErrorMemoryAllocation;
  ++counters().allocations;
  gpu().taken += bytes;
  *address = map_region(gpu().memory, bytes, PROT_NONE);
  return cudaSuccess;
}

cudaError_t cudaFree(void* address) {
  return call([&] {
    require(gpu().memory.contains(static_cast<char*>(address)), "not the start of an allocation");
    require_no_capture("cudaFree");
    wait_for_all_streams();
    const size_t bytes = gpu().memory.extract(static_cast<char*>(address)).mapped();
    set_poison(address, bytes, true);
    munmap(address, bytes);
    gpu().taken -= bytes;
  });
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  return call([&] {
    require_no_capture("cudaHostAlloc");
    ++counters().allocations;
    *address = map_region(gpu().pinned, bytes, PROT_READ | PROT_WRITE);
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  return call([&] {
    require(holds(gpu().memory, to, bytes) == (kind != cudaMemcpyDeviceToHost) &&
                holds(gpu().memory, from, bytes) == (kind != cudaMemcpyHostToDevice),
            "the pointers do not match the direction of the copy");
    counters().uploaded_bytes += kind == cudaMemcpyHostToDevice ? static_cast<int64_t>(bytes) : 0;
    // What has not arrived when a planted fault skips the wait must not land in memory that is gone by then.
    if (kind == cudaMemcpyDeviceToHost && faults().skips_synchronizations) return;
    const bool pageable =
        kind != cudaMemcpyDeviceToDevice && !holds(gpu().pinned, kind == cudaMemcpyHostToDevice ? from : to, bytes);
    require(!pageable || !is_capturing(stream), "a graph would use pageable memory long after the call");
    enqueue(stream, [=, graphs_ahead = counters().graph_launches] {
      std::memcpy(to, from, bytes);
      counters().overlapped_uploads += kind == cudaMemcpyHostToDevice && finished_graphs() < graphs_ahead ? 1 : 0;
    });
    if (pageable && kind == cudaMemcpyHostToDevice) wait_for_all_streams();  // It may block.
  });
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

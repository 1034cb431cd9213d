// The CUDA runtime: memory, one stream, events and launches.
#include <bit>
#include <cstring>
#include <deque>
#include <map>
#include <utility>
#include <vector>

#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include "stand_in.h"

struct CUstream_st {};

struct CUevent_st {
  int64_t position = 0;
  int engine = 0;
  bool timed = false;
};

namespace stand_in {
namespace {

using Regions = std::map<const char*, size_t>;

struct Gpu {
  Regions memory, pinned;
  size_t taken = 0;
  CUstream_st stream;
  std::deque<std::function<void()>> queue;
  cudaError_t last_error = cudaSuccess;
};

Gpu& gpu() {
  static Gpu& only = *new Gpu;  // Static tensors outlive destructors.
  return only;
}

int number_in(const char* variable, int otherwise) {
  const char* text = std::getenv(variable);
  return text == nullptr ? otherwise : std::stoi(text);
}

bool holds(const Regions& regions, const void* address, size_t bytes) {
  const auto* first = static_cast<const char*>(address);
  const auto after = regions.upper_bound(first);
  return after != regions.begin() && first + bytes <= std::prev(after)->first + std::prev(after)->second;
}

int64_t done() { return counters().queued - std::ssize(gpu().queue); }

void protect(int access) {
  for (const auto& [address, bytes] : gpu().memory) mprotect(const_cast<char*>(address), bytes, access);
}

void wait_for(int64_t place) {
  ++counters().synchronizations;
  if (!faults().skips_synchronizations) catch_up(place);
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

template <class Body>
cudaError_t call(const Body& body) {
  const cudaError_t status = checked(cudaErrorInvalidValue, body);
  if (status != cudaSuccess) gpu().last_error = status;
  return status;
}

}  // namespace

Position position;

Counters& counters() {
  static Counters all;
  return all;
}

Faults& faults() {
  static Faults all;
  return all;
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

void enqueue(cudaStream_t stream, std::function<void()> work) {
  require(stream == &gpu().stream, "work went to another stream, which is not ordered with the back end's");
  gpu().queue.push_back(std::move(work));
  ++counters().queued;
}

void catch_up(int64_t target) {
  protect(PROT_READ | PROT_WRITE);
  for (; done() < target; gpu().queue.pop_front()) gpu().queue.front()();
  protect(PROT_NONE);
}

void mark(void* address, size_t bytes, bool accessible) {
  enqueue(&gpu().stream, [=] { set_poison(address, bytes, accessible); });
}

float rounded_to_tf32(float value) {
  return std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000) & ~0x1fffU);
}

// Backwards, so that a kernel that counts on the order of the CPU's loops shows.
void launch(dim3 blocks, dim3 threads, cudaStream_t stream, std::function<void()> thread) {
  call([&] {
    const unsigned per_block = threads.x * threads.y * threads.z;
    require(per_block > 0 && per_block <= 1024 && blocks.x > 0 && blocks.y > 0 && blocks.y <= 65535 &&
                blocks.z * threads.z == 1,
            "bad launch configuration");
    ++counters().launches;
    enqueue(stream, [=, thread = std::move(thread)] {
      for (unsigned b = blocks.x * blocks.y; b-- > 0;) {
        position = {blocks, threads, {b % blocks.x, b / blocks.x, 0}, {}};
        for (unsigned t = per_block; t-- > 0;) {
          position.thread_index = {t % threads.x, t / threads.x, 0};
          thread();
        }
      }
    });
  });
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

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {};
  std::strncpy(properties->name, "stand-in", sizeof properties->name);
  properties->major = 9;
  properties->totalGlobalMem = faults().capacity;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  static const int count = number_in("STAND_IN_GPUS", 0);
  return call([&] { require(device >= 0 && device < count, "no such device"); });
}

cudaError_t cudaGetLastError() { return std::exchange(gpu().last_error, cudaSuccess); }
const char* cudaGetErrorName(cudaError_t /*error*/) { return "cudaError"; }
const char* cudaGetErrorString(cudaError_t /*error*/) { return last_refusal().c_str(); }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *total = faults().capacity;
  *free = *total - std::min(*total, gpu().taken);
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** address, size_t bytes) {
  if (gpu().taken + bytes > faults().capacity) return gpu().last_error = cudaErrorMemoryAllocation;
  ++counters().allocations;
  gpu().taken += bytes;
  *address = map_region(gpu().memory, bytes, PROT_NONE);
  return cudaSuccess;
}

cudaError_t cudaFree(void* address) {
  return call([&] {
    require(gpu().memory.contains(static_cast<char*>(address)), "not the start of an allocation");
    wait_for(counters().queued);
    const size_t bytes = gpu().memory.extract(static_cast<char*>(address)).mapped();
    set_poison(address, bytes, true);
    munmap(address, bytes);
    gpu().taken -= bytes;
  });
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  ++counters().allocations;
  *address = map_region(gpu().pinned, bytes, PROT_READ | PROT_WRITE);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  return call([&] {
    require(holds(gpu().memory, to, bytes) == (kind != cudaMemcpyDeviceToHost) &&
                holds(gpu().memory, from, bytes) == (kind != cudaMemcpyHostToDevice),
            "the pointers do not match the direction of the copy");
    counters().uploaded_bytes += kind == cudaMemcpyHostToDevice ? static_cast<int64_t>(bytes) : 0;
    // What has not arrived when a planted fault skips the wait must not land in memory that is gone by then.
    if (kind == cudaMemcpyDeviceToHost && faults().skips_synchronizations) return;
    enqueue(stream, [=] { std::memcpy(to, from, bytes); });
    if (kind == cudaMemcpyHostToDevice && !holds(gpu().pinned, from, bytes))
      wait_for(counters().queued);  // Pageable memory may block.
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = &gpu().stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  wait_for(stream == &gpu().stream ? counters().queued : 0);
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new CUevent_st{.timed = (flags & cudaEventDisableTiming) == 0};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  event->position = stream == &gpu().stream ? counters().queued : 0;
  event->engine = counters().last_engine;
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) { return done() >= event->position ? cudaSuccess : cudaErrorNotReady; }

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  wait_for(event->position);
  return cudaSuccess;
}

// Engine 3 is the fastest, although the heuristics rank it low.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = end->engine == 3 ? 1 : 2;
  return call([&] {
    require(start->timed && end->timed && done() >= end->position, "the events are not timed, or not reached");
  });
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

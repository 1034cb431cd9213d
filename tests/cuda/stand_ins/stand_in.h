// Stand-ins for NVIDIA's libraries, on which the CUDA back end's own host code and kernels run without a GPU.
//
// Device memory is mapped without access except while queued work runs, so the host cannot touch it unnoticed. Work
// runs as late as CUDA allows: only when the host waits for it. STAND_IN_GPUS says how many GPUs there are; by default
// none.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <cuda_runtime_api.h>

namespace stand_in {

struct Counters {
  int64_t synchronizations = 0, allocations = 0, launches = 0, uploaded_bytes = 0, nccl_sums = 0;
  int64_t queued = 0;  ///< All work that the stream has been given.
  int last_engine = -1;
};

/// Faults to plant.
struct Faults {
  bool skips_synchronizations = false;
  bool swaps_strides = false;  ///< As if the back end had described channels-first memory.
  int failing_engine = -1;
  size_t capacity = size_t{8} << 30;
};

Counters& counters();
Faults& faults();

/// The GPU does its work up to that value of Counters::queued, without the host waiting for it.
void catch_up(int64_t target);

/// A broken precondition. The libraries turn it into their status.
struct Refusal {
  std::string reason;
};
void require(bool condition, const char* reason);
void require_device_memory(const void* address, size_t bytes, size_t alignment = 1);
void enqueue(cudaStream_t stream, std::function<void()> work);

std::string& last_refusal();

/// Runs `body`, and gives `refused` if it throws a Refusal.
template <class Status, class Body>
Status checked(Status refused, const Body& body) {
  try {
    body();
    return Status{};
  } catch (const Refusal& refusal) {
    last_refusal() = refusal.reason;
    return refused;
  }
}

void launch(dim3 blocks, dim3 threads, cudaStream_t stream, std::function<void()> thread);
/// Tells AddressSanitizer, once the stream gets there.
void mark(void* address, size_t bytes, bool accessible);

/// As tensor cores read a float.
float rounded_to_tf32(float value);

struct Position {
  dim3 grid, block, block_index, thread_index;
};
extern Position position;

}  // namespace stand_in

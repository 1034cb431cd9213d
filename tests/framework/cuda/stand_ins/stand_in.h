// Stand-ins for NVIDIA's libraries, on which the CUDA back end's own host code and kernels run without a GPU.
//
// Device memory is mapped without access except while queued work runs, so the host cannot touch it unnoticed. Work
// runs as late as CUDA allows: only when the host waits for it. STAND_IN_GPUS says how many GPUs there are, by default
// none; STAND_IN_FIRST_GPU which of the machine's is the first; and STAND_IN_CAPABILITY their architecture.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <cuda_runtime_api.h>

namespace stand_in {

struct Counters {
  int64_t synchronizations = 0, allocations = 0, launches = 0, uploaded_bytes = 0, nccl_sums = 0, timings = 0;
  int64_t captures = 0, graph_launches = 0;
  int64_t graph_nodes = 0;         ///< Of the latest capture.
  int64_t overlapped_uploads = 0;  ///< That ran before the end of a graph that was launched ahead of them.
  int64_t fused_convolutions = 0;
  int nccl_aborts = 0;  ///< Another thread counts these, so use std::atomic_ref.
  int last_engine = -1;
};

/// Faults to plant, and orders that CUDA may choose.
struct Faults {
  bool skips_synchronizations = false;
  bool skips_event_waits = false;  ///< Between streams.
  bool skips_barriers = false;     ///< STAND_IN_SKIPS_BARRIERS=1 sets it for a program.
  bool swaps_strides = false;      ///< As if the back end had described channels-first memory.
  bool fuses_nothing = false;      ///< cuDNN has engines for bare convolutions only.
  /// A weight gradient leaves out the last image, which no loss shows. STAND_IN_LOSES_AN_IMAGE=1 sets it.
  bool loses_an_image = false;
  bool refuses_graphs = false;
  int failing_engine = -1;
  /// After so many sums, the next one never ends, as when a peer is gone. STAND_IN_NCCL_STALLS_AFTER sets it.
  int64_t nccl_stalls_after = INT32_MAX;
  bool nccl_notices = false;  ///< That stall is reported as an asynchronous error.
  size_t capacity = size_t{8} << 30;

  bool threads_run_forwards = false;
  bool side_streams_run_early = false;  ///< As soon as they may, instead of as late.
};

Counters& counters();
Faults& faults();

/// A broken precondition. The libraries turn it into their status.
struct Refusal {
  std::string reason;
  cudaError_t code = cudaErrorInvalidValue;
};
void require(bool condition, const char* reason);
void require_device_memory(const void* address, size_t bytes, size_t alignment = 1);
/// A capturing stream only keeps the work, so whatever that holds by value is frozen.
void enqueue(cudaStream_t stream, std::function<void()> work);
/// From now on work runs at once, as other processes wait for it.
void keep_up();
/// Only for work that is running. Events measure nothing else.
void take_time(float milliseconds);

/// Adds a line to the file that STAND_IN_LOG names, by which a test sees what a program has run.
void log_work(const char* line);

std::string& last_refusal();
/// Of an environment variable.
int number_in(const char* variable, int otherwise);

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
/// Like the chevrons, it evaluates the arguments at once.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), dim3 blocks, dim3 threads, cudaStream_t stream, Arguments... arguments) {
  launch(blocks, threads, stream, [=] { kernel(arguments...); });
}
void barrier();
/// All threads of the block must take part, which is more than CUDA asks.
float shuffle_xor(unsigned mask, float value, int gap);
/// Tells AddressSanitizer, once the stream gets there.
void mark(void* address, size_t bytes, bool accessible);

/// As tensor cores read a float.
float rounded_to_tf32(float value);

struct Position {
  dim3 grid, block, block_index, thread_index;
};
extern Position position;

}  // namespace stand_in

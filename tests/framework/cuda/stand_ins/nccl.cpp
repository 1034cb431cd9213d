// NCCL's sum. Between processes it travels by the job's MPI.
#include <atomic>
#include <cstring>
#include <thread>

#include <nccl.h>

#include <dyseg/framework/ranks/transport.h>

#include "stand_in.h"

using namespace stand_in;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
struct ncclComm {
  int ranks;
  int64_t sums = 0;
  std::atomic<bool> stalled = false, aborted = false;
};

constexpr char kId[] = "first\0rank's id";

const char* ncclGetErrorString(ncclResult_t status) {
  return status == ncclRemoteError ? "remote process exited" : last_refusal().c_str();
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::memcpy(id->internal, kId, sizeof kId);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank) {
  return checked(ncclInvalidArgument, [&] {
    require(std::memcmp(id.internal, kId, sizeof kId) == 0 && rank >= 0 && rank < ranks,
            "the id did not arrive whole, or the rank is wrong");
    if (ranks > 1) keep_up();
    *communicator = new ncclComm{ranks};
  });
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t operation,
                           ncclComm_t communicator, cudaStream_t stream) {
  return checked(ncclInvalidArgument, [&] {
    require(type == ncclFloat32 && operation == ncclSum, "only sums of floats are supported");
    require_device_memory(from, count * sizeof(float));
    require_device_memory(to, count * sizeof(float));
    require(!communicator->aborted, "the communicator is gone");
    ++counters().nccl_sums;
    enqueue(stream, [=] {
      communicator->stalled = ++communicator->sums > faults().nccl_stalls_after;
      while (communicator->stalled && !communicator->aborted) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      if (communicator->aborted) return;
      std::memmove(to, from, count * sizeof(float));
      if (communicator->ranks > 1) dyseg::transport().sum(static_cast<float*>(to), static_cast<int64_t>(count), false);
    });
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* status) {
  *status = communicator->stalled && faults().nccl_notices ? ncclRemoteError : ncclSuccess;
  return communicator->aborted ? ncclInvalidArgument : ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  ++std::atomic_ref(counters().nccl_aborts);
  communicator->aborted = true;
  return ncclSuccess;
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

// NCCL's sum. Between processes it travels by the job's MPI.
#include <cstring>

#include <nccl.h>

#include <dyseg/framework/transport.h>

#include "stand_in.h"

using namespace stand_in;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
struct ncclComm {
  int ranks;
};

constexpr char kId[] = "first\0rank's id";

const char* ncclGetErrorString(ncclResult_t /*status*/) { return last_refusal().c_str(); }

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
    ++counters().nccl_sums;
    enqueue(stream, [=] {
      std::memmove(to, from, count * sizeof(float));
      if (communicator->ranks > 1) dyseg::transport().sum(static_cast<float*>(to), static_cast<int64_t>(count), false);
    });
  });
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

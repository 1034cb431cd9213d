// Sums over the ranks' GPUs. They go onto the one stream, in order with the kernels, so the host never waits for them.
#include <dyseg/framework/cuda/backend.h>
#include <dyseg/framework/ranks.h>

#if __has_include(<nccl.h>)
#include <cstring>

#include <nccl.h>

#define DYSEG_NCCL(function, ...) check(DYSEG_LOADED(Nccl, function)(__VA_ARGS__), #function)

namespace dyseg::cuda {
namespace {

void check(ncclResult_t status, const char* call) {
  DYSEG_CHECK(status == ncclSuccess, "{} failed: {}. NCCL_DEBUG=WARN shows more.", call,
              DYSEG_LOADED(Nccl, ncclGetErrorString)(status));
}

ncclComm_t connect() {
  ncclUniqueId id{};
  if (rank() == 0) DYSEG_NCCL(ncclGetUniqueId, &id);
  std::memcpy(id.internal, from_first_rank({id.internal, sizeof id.internal}).data(), sizeof id.internal);
  ncclComm_t communicator = nullptr;
  DYSEG_NCCL(ncclCommInitRank, &communicator, rank_count(), id, rank());
  return communicator;
}

}  // namespace

void CudaBackend::sum_over_ranks(float* values, int64_t count, bool /*in_background*/) {
  const auto lock = use_libraries();
  if (communicator_ == nullptr) communicator_ = connect();
  DYSEG_NCCL(ncclAllReduce, values, values, count, ncclFloat32, ncclSum, static_cast<ncclComm_t>(communicator_),
             activate());
}

}  // namespace dyseg::cuda

#else

void dyseg::cuda::CudaBackend::sum_over_ranks(float* /*values*/, int64_t /*count*/, bool /*in_background*/) {
  throw Error("this dyseg was built without NCCL, which several GPUs need. Install its headers and build again.");
}

#endif

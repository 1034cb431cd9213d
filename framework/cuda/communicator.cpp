#include <dyseg/framework/cuda/communicator.h>
#include <dyseg/framework/error.h>

#if __has_include(<nccl.h>)
#include <cstdio>
#include <cstring>
#include <list>
#include <thread>

#include <nccl.h>

#include <dyseg/framework/ranks/ranks.h>

#define DYSEG_NCCL(function, ...) check(DYSEG_LOADED(Nccl, function)(__VA_ARGS__), #function)

namespace dyseg::cuda {
namespace {

constexpr auto kWatchInterval = std::chrono::milliseconds(50);
constexpr auto kTimeToUnwind = std::chrono::seconds(30);

std::string describe(ncclResult_t status, const char* subject) {
  return fmt::format("{} failed: {}. NCCL_DEBUG=WARN shows more.", subject,
                     DYSEG_LOADED(Nccl, ncclGetErrorString)(status));
}

void check(ncclResult_t status, const char* call) { DYSEG_CHECK(status == ncclSuccess, "{}", describe(status, call)); }

/// For a thread that is stuck where no exception can reach it. The launcher then ends the other ranks.
[[noreturn]] void end_process(const std::string& failure) {
  std::fflush(stdout);
  std::fprintf(stderr, "dyseg: error on rank %d: %s\n", rank(), failure.c_str());
  std::_Exit(1);
}

}  // namespace

Communicator::Communicator(int device_index) {
  ncclUniqueId id{};
  if (rank() == 0) DYSEG_NCCL(ncclGetUniqueId, &id);
  std::memcpy(id.internal, from_first_rank({id.internal, sizeof id.internal}).data(), sizeof id.internal);
  const auto call = enter();
  std::jthread watcher([this, device_index](const std::stop_token& stop) { watch(stop, device_index); });
  DYSEG_NCCL(ncclCommInitRank, &handle_, rank_count(), id, rank());
  static std::list<std::jthread> until_exit;  // Made after NCCL has loaded, so it ends before NCCL does.
  until_exit.push_back(std::move(watcher));
}

std::unique_lock<std::mutex> Communicator::enter() {
  latest_activity_ = Clock::now();
  require_sound();  // The watcher holds the lock while it aborts.
  std::unique_lock call(call_mutex_);
  require_sound();
  return call;
}

void Communicator::sum(float* values, int64_t count, cudaStream_t stream) {
  const auto call = enter();
  DYSEG_NCCL(ncclAllReduce, values, values, count, ncclFloat32, ncclSum, handle_, stream);
}

void Communicator::expect_progress(cudaStream_t stream) {
  latest_activity_ = Clock::now();
  latest_work_.record(stream);
}

void Communicator::require_sound() const {
  if (failed_) throw Error("{}", failure_);
}

std::string Communicator::find_failure(bool in_call) const {
  if (!in_call) {
    ncclResult_t status = ncclSuccess;
    DYSEG_NCCL(ncclCommGetAsyncError, handle_, &status);
    if (status != ncclSuccess) return describe(status, "a sum over the GPUs");
  }
  const auto is_overdue = [&] {
    return std::chrono::duration<double>(Clock::now() - latest_activity_.load()).count() > rank_timeout_seconds();
  };
  // Asked twice, because new work may come in between.
  if (!is_overdue() || (!in_call && latest_work_.is_reached()) || !is_overdue()) return "";
  return fmt::format(
      "a sum over the GPUs has not ended in {} s, so another rank or the network has stalled. If it is only slow, "
      "raise --timeout.",
      rank_timeout_seconds());
}

void Communicator::watch(const std::stop_token& stop, int device_index) {
  cudaSetDevice(device_index);
  for (; !stop.stop_requested(); std::this_thread::sleep_for(kWatchInterval)) {
    const std::unique_lock idle(call_mutex_, std::try_to_lock);
    try {
      failure_ = find_failure(!idle);
    } catch (const Error& error) {
      failure_ = error.what();
    }
    if (failure_.empty()) continue;
    if (!idle) end_process(failure_);
    failed_ = true;
    std::thread([failure = failure_] {
      std::this_thread::sleep_for(kTimeToUnwind);
      end_process(failure);
    }).detach();
    DYSEG_LOADED(Nccl, ncclCommAbort)(handle_);
    return;
  }
}

}  // namespace dyseg::cuda

#else

namespace dyseg::cuda {

Communicator::Communicator(int /*device_index*/) {
  throw Error("this dyseg was built without NCCL, which several GPUs need. Install its headers and build again.");
}
void Communicator::sum(float* /*values*/, int64_t /*count*/, cudaStream_t /*stream*/) {}
void Communicator::expect_progress(cudaStream_t /*stream*/) {}
void Communicator::require_sound() const {}

}  // namespace dyseg::cuda

#endif

// The stand-ins refuse what NVIDIA's documentation forbids during capture. Otherwise the replay tests would prove
// little.
#include <future>

#include "framework/cuda/fixture.h"

namespace dyseg::test {
namespace {

class CaptureRules : public testing::Test {
 protected:
  CaptureRules() {
    for (cudaStream_t* stream : {&origin, &other}) cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking);
    cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  }
  ~CaptureRules() override { cudaEventDestroy(event); }

  /// What ending the capture gives.
  cudaError_t capture(const std::function<void()>& work,
                      cudaStreamCaptureMode mode = cudaStreamCaptureModeThreadLocal) {
    EXPECT_EQ(cudaStreamBeginCapture(origin, mode), cudaSuccess);
    work();
    cudaGraph_t created = nullptr;
    const cudaError_t status = cudaStreamEndCapture(origin, &created);
    EXPECT_EQ(created != nullptr, status == cudaSuccess);
    graph.reset(created, cudaGraphDestroy);
    return status;
  }

  static cudaError_t allocate() {
    void* address = nullptr;
    return cudaMalloc(&address, 256);
  }

  cudaStream_t origin = nullptr, other = nullptr;
  cudaEvent_t event = nullptr;
  std::shared_ptr<CUgraph_st> graph;
};

void add_to(int* total, int amount) { *total += amount; }

TEST_F(CaptureRules, NothingRunsAndArgumentsAreFrozen) {
  int total = 0;
  int amount = 3;
  ASSERT_EQ(capture([&] { stand_in::launch(add_to, 1, 1, origin, &total, amount); }), cudaSuccess);
  cudaStreamSynchronize(origin);
  EXPECT_EQ(total, 0);
  cudaGraphExec_t executable = nullptr;
  cudaGraphInstantiateWithFlags(&executable, graph.get(), 0);
  for (amount = 100; amount < 102; ++amount) cudaGraphLaunch(executable, origin);
  cudaGraphExecDestroy(executable);
  cudaStreamSynchronize(origin);
  EXPECT_EQ(total, 6);
}

TEST_F(CaptureRules, AForbiddenCallFailsAndInvalidatesTheCapture) {
  void* memory = nullptr;
  cudaMalloc(&memory, 256);
  const auto recorded_in = [&](cudaStream_t stream) { return cudaEventRecord(event, stream), event; };
  const std::vector<std::pair<std::function<cudaError_t()>, cudaError_t>> calls{
      {[&] { return cudaStreamSynchronize(origin); }, cudaErrorStreamCaptureUnsupported},
      {[&] { return cudaStreamSynchronize(other); }, cudaErrorStreamCaptureUnsupported},
      {[&] { return cudaEventQuery(recorded_in(origin)); }, cudaErrorCapturedEvent},
      {[&] { return cudaEventSynchronize(recorded_in(origin)); }, cudaErrorCapturedEvent},
      {[&] { return cudaStreamWaitEvent(origin, recorded_in(other), 0); }, cudaErrorStreamCaptureIsolation},
      {allocate, cudaErrorStreamCaptureUnsupported},
      {[&] { return cudaFree(memory); }, cudaErrorStreamCaptureUnsupported},
      {[&] { return cudaHostAlloc(&memory, 256, cudaHostAllocDefault); }, cudaErrorStreamCaptureUnsupported}};
  for (const auto& call : calls) {
    const auto work = [&] {
      EXPECT_EQ(call.first(), call.second) << stand_in::last_refusal();
      EXPECT_EQ(cudaEventRecord(event, origin), cudaErrorStreamCaptureInvalidated);
    };
    EXPECT_EQ(capture(work), cudaErrorStreamCaptureInvalidated);
  }
}

TEST_F(CaptureRules, TheModeSaysWhoMayAllocate) {
  const auto elsewhere = [] { std::async(std::launch::async, allocate).wait(); };
  EXPECT_EQ(capture(elsewhere, cudaStreamCaptureModeGlobal), cudaErrorStreamCaptureInvalidated);
  EXPECT_EQ(capture(elsewhere, cudaStreamCaptureModeThreadLocal), cudaSuccess);
  EXPECT_EQ(capture(allocate, cudaStreamCaptureModeRelaxed), cudaSuccess);
}

TEST_F(CaptureRules, ACaptureBeginsOnceAndEndsWhereItBegan) {
  EXPECT_EQ(cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal), cudaErrorStreamCaptureUnsupported);
  const auto work = [&] {
    EXPECT_EQ(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal), cudaErrorIllegalState);
    cudaGraph_t none = nullptr;
    EXPECT_EQ(std::async(std::launch::async, cudaStreamEndCapture, origin, &none).get(),
              cudaErrorStreamCaptureWrongThread);
  };
  EXPECT_EQ(capture(work), cudaSuccess);
}

TEST_F(CaptureRules, AStreamThatForksMustJoin) {
  const auto fork = [&] {
    cudaEventRecord(event, origin);
    cudaStreamWaitEvent(other, event, 0);
    stand_in::launch(1, 1, other, [] {});
  };
  EXPECT_EQ(capture(fork), cudaErrorStreamCaptureUnjoined);
  const auto fork_and_join = [&] {
    fork();
    cudaEventRecord(event, other);
    cudaStreamWaitEvent(origin, event, 0);
  };
  EXPECT_EQ(capture(fork_and_join), cudaSuccess);
  EXPECT_EQ(counters().graph_nodes, 1);
}

}  // namespace
}  // namespace dyseg::test

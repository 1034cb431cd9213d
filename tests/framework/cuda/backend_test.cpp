// The CUDA back end's host code and kernels, on the stand-ins.
#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/ops/ops.h>

#include "framework/cuda/fixture.h"

namespace dyseg::test {
namespace {

/// Each size gets a plan of its own.
int engine_for(const ComputeOptions& options, int64_t size) {
  configure(kGpu, options);
  conv2d(random_tensor({1, 2, size, size}, 1, kGpu), random_tensor({2, 2, 3, 3}, 2, kGpu), {}).to(Device::cpu());
  return counters().last_engine;
}

TEST_F(StandIn, EverySelfCheckPassesInEveryPrecision) {
  std::vector<SelfCheck> checks = self_checks();
  std::erase_if(checks,
                [](const SelfCheck& check) { return check.name.ends_with(" job") && check.name != "PSPNet job"; });
  EXPECT_EQ(run_self_checks(kGpu, checks), 0) << "model_test.cpp has the other models' jobs";
  check_sum_over_ranks(kGpu);
  EXPECT_EQ(counters().nccl_sums, 1);
}

// Tighter than selfcheck, which has to allow for cards that nobody has tried.
TEST_F(StandIn, AJobInBFloat16StaysNearFloat32) {
  const CheckResults expected = small_job("PSPNet").run(Device::cpu());
  configure(kGpu, tuned(Precision::Bf16));
  const CheckResults found = small_job("PSPNet").run(kGpu);
  const auto error_of = [&](size_t result) { return worst_error({found[result]}, {expected[result]}); };
  EXPECT_LT(error_of(0), 0.01) << "the last loss";
  constexpr double kAfterTraining = 0.1;  // The logits come from those weights, and so share their difference.
  EXPECT_LT(error_of(1), kAfterTraining) << "the change of the weights";
  EXPECT_LT(error_of(2), kAfterTraining) << "the logits afterwards";
}

TEST_F(StandIn, AHostReadOfDeviceMemoryFails) {
  const Tensor x = full({4}, 1, kGpu);
  synchronize(kGpu);
  EXPECT_DEATH(fmt::print("{}", x.data()[0]), "SEGV|^$");
}

TEST_F(StandIn, ASwappedDescriptorFails) {
  faults().swaps_strides = true;
  EXPECT_EQ(failures_of("conv2d"), 6);
  EXPECT_EQ(failures_of("batch_norm"), 3) << "the fused kernels take no descriptor";
}

TEST_F(StandIn, AMissingSynchronizationFails) {
  faults().skips_synchronizations = true;
  EXPECT_EQ(failures_of("matmul"), 6);
}

TEST_F(StandIn, UploadsSurviveMoreThanBothStagingHalves) {
  std::vector<Tensor> uploaded(5);
  const int64_t before = counters().synchronizations;
  for (int i = 0; i < 5; ++i) uploaded[i] = full({10'000'001}, static_cast<float>(i), Device::cpu()).to(kGpu);
  EXPECT_GT(counters().synchronizations, before) << "a half that the GPU has not read must be waited for";
  for (int i = 0; i < 5; ++i)
    EXPECT_EQ(uploaded[i].elements(0, {1}).item() + uploaded[i].elements(10'000'000, {1}).item(), 2 * i);
}

TEST_F(StandIn, EnginesFollowTheOptionsAndGiveWayWhenTheyFail) {
  EXPECT_EQ(engine_for({Precision::Tf32, false}, 5), 0);
  EXPECT_EQ(engine_for({Precision::Tf32, true}, 5), 1);
  EXPECT_EQ(engine_for({Precision::Fp32}, 5), 3);
  EXPECT_EQ(engine_for({.precision = Precision::Tf32, .deterministic = false, .autotune = true}, 5), 3);
  faults().failing_engine = 0;
  EXPECT_EQ(engine_for({Precision::Tf32, false}, 5), 1);

  backend(kGpu).allocator().release_cache();
  faults().capacity = memory_stats(kGpu).reserved + (2 << 20);
  EXPECT_EQ(engine_for({Precision::Fp32}, 6), 4) << "engine 3's workspace does not fit";
  const size_t tight = std::exchange(faults().capacity, size_t{8} << 30);
  EXPECT_EQ(engine_for({Precision::Fp32}, 6), 3) << "it comes back when there is room again";
  backend(kGpu).allocator().release_cache();
  faults().capacity = tight;
  faults().failing_engine = 4;
  const ContextScope layer({nullptr, "head.conv"});
  EXPECT_THAT(message_of<OutOfMemory>([] { engine_for({Precision::Fp32}, 7); }),
              AllOf(HasSubstr("cuda:0 is out of memory in conv2d (head.conv): 3.0 MiB requested"),
                    HasSubstr("other programs")));
  faults().capacity = size_t{8} << 30;
  faults().failing_engine = 3;
  EXPECT_EQ(engine_for({Precision::Fp32}, 6), 4);
  faults().failing_engine = 4;
  EXPECT_THAT(message_of([] { engine_for({Precision::Fp32}, 6); }),
              HasSubstr("conv2d (head.conv): cudnnBackendExecute failed"));
}

TEST_F(StandIn, FusedConvolutionsGiveTheSameWhereCudnnHasNoEngineForThem) {
  faults().fuses_nothing = true;
  for (const char* name : {"conv2d_and_norm", "conv2d, shared input"}) EXPECT_EQ(failures_of(name), 0) << name;
  EXPECT_EQ(counters().fused_convolutions, 0);
}

TEST_F(StandIn, CudnnAddsToAGradientAndFinishesAFoldedNorm) {
  for (const auto& [name, cases] :
       {std::pair("conv2d_and_norm", 4), {"pyramid_conv2d_and_norm", 1}, {"conv2d, shared input", 1}}) {
    const int64_t before = counters().fused_convolutions;
    EXPECT_EQ(failures_of(name), 0) << name;
    EXPECT_EQ(counters().fused_convolutions - before, 3 * cases) << name << ", once in each tuned mode";
  }
}

TEST_F(StandIn, TimingTheEnginesAddsNothingToAGradient) {
  const std::vector<SelfCheck> checks = self_checks();
  const SelfCheck& shared = *std::ranges::find(checks, "conv2d, shared input", &SelfCheck::name);
  const CheckResults expected = shared.run(Device::cpu());
  configure(kGpu, {.deterministic = false, .autotune = true, .path = GpuPath::Graphs});
  EXPECT_LT(worst_error(shared.run(kGpu), expected), 1e-5);
  EXPECT_GT(counters().timings, 0);
}

}  // namespace

}  // namespace dyseg::test

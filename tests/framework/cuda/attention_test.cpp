// When attention goes to cuDNN, and that it then gives what the CPU does.
#include <cudnn_version.h>

#include <dyseg/engine/jobs/path_check.h>
#include <dyseg/framework/cuda/cudnn/attention_plans.h>
#include <dyseg/ops/nn/attention.h>
#include <dyseg/ops/ops.h>

#include "framework/cuda/fixture.h"

namespace dyseg::test {
namespace {

constexpr int kNone = -1;
constexpr int kForward = 5;
constexpr int kBackward = 6;
constexpr ComputeOptions kFastest{.precision = Precision::Bf16, .deterministic = false, .path = GpuPath::Eager};

class StandInAttention : public StandIn {
 protected:
  void SetUp() override {
    if (CUDNN_VERSION < 91501) GTEST_SKIP() << "fused attention needs cuDNN 9.15.1";
  }

  /// Both passes, with three heads. Returns the last of cuDNN's engines that they used.
  static int engine_for(const ComputeOptions& options, int64_t depth = 16, int64_t queries = 7) {
    const Shape keys{2, 3 * depth, 3, 4};
    const SelfCheck check = check_of("attention", {{2, 3 * depth, queries, 1}, keys, keys}, [](const Tensors& t) {
      const auto given = [&](size_t i) { return t[i].device() == kGpu ? cast(t[i], DType::BFloat16) : t[i]; };
      return Tensors{attention(given(0), given(1), given(2), 3)};
    });
    configure(kGpu, options);
    counters().last_engine = kNone;
    EXPECT_LT(worst_error(check.run(kGpu), check.run(Device::cpu())), 0.01);
    return counters().last_engine;
  }
};

TEST_F(StandInAttention, IsFusedWhereTheOptionsAndTheSizeAllow) {
  EXPECT_EQ(engine_for(kFastest), kBackward);
  EXPECT_EQ(engine_for(tuned(Precision::Bf16)), kForward) << "a repeatable backward pass is ours, on cuDNN's sums";
  EXPECT_EQ(engine_for({Precision::Bf16, false}), kNone) << "the plain path";
  EXPECT_EQ(engine_for(kFastest, 12), kNone);
  EXPECT_EQ(engine_for(kFastest, 136), kNone);
  faults().fuses_nothing = true;
  EXPECT_EQ(engine_for(kFastest, 8), kNone);
}

TEST_F(StandInAttention, StopsCompilingWhereEveryImageDiffersInSize) {
  constexpr int64_t kSizes = cuda::AttentionPlans::kMostKinds / 2;
  for (int64_t size = 0; size < kSizes; ++size) ASSERT_EQ(engine_for(kFastest, 8, 2 + size), kBackward);
  EXPECT_EQ(engine_for(kFastest, 8, 2 + kSizes), kNone);
  EXPECT_EQ(engine_for(kFastest, 8, 2), kBackward);
}

TEST_F(StandInAttention, ASwappedDescriptorFails) {
  faults().swaps_strides = true;
  EXPECT_EQ(failures_of("attention"), 1) << "only bf16 on the tuned path has descriptors";
}

TEST_F(StandInAttention, IsPartOfTheFirstCheckOfACard) {
  faults().failing_engine = kBackward;
  EXPECT_FALSE(passes_path_check(kGpu, kFastest));
  EXPECT_EQ(counters().last_engine, kForward) << "everything before it has passed";
}

}  // namespace
}  // namespace dyseg::test

// When attention goes to cuDNN, and that it then gives what the CPU does.
#include <cudnn_version.h>

#include <dyseg/engine/jobs/selfcheck.h>
#include <dyseg/framework/backend/launch_counter.h>
#include <dyseg/framework/backend/memory_limit.h>
#include <dyseg/framework/device.h>
#include <dyseg/ops/support/internal_ops.h>
#include <dyseg/ops/support/precision.h>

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
      return Tensors{attention({given(0), given(1), given(2)}, 3)};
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

TEST_F(StandInAttention, WhereEveryImageDiffersInSizeInferenceIsPaddedToAFewAndStaysFused) {
  configure(kGpu, kFastest);
  const NoGrad no_grad;
  LaunchCounter counter;
  constexpr int64_t kSizes = 300;
  for (int64_t size = 0; size < kSizes; ++size) {
    const auto rounded = [&](const Shape& shape) { return cast(random_tensor(shape, size), DType::BFloat16); };
    const Tensor q = rounded({2, 16, 2 + size / 3, 1});
    const Tensor kv = rounded({2, 32, 1 + size % 3, 2 + size / 9});
    const Tensor found = attention({q.to(kGpu), kv.to(kGpu)}, 2);
    ASSERT_LT(relative_error(to_float32(found).to(Device::cpu()), to_float32(attention({q, kv}, 2))), 0.01) << size;
  }
  EXPECT_EQ(counter.count().fused_attention_passes, 2 * kSizes) << "and as many on the CPU";
  EXPECT_TRUE(counter.count().kernels.contains("Runs<4, Fill<int> >")) << "the counts of real tokens";
}

/// Of both passes, whose results are checked.
int64_t launches_of(const Shape& qkv, int64_t heads, Precision precision) {
  const SelfCheck check = check_of(
      "attention", {qkv}, [&](const Tensors& t) { return Tensors{attention({for_convolution(t[0])}, heads)}; });
  const CheckResults expected = check.run(Device::cpu());
  LaunchCounter counter;
  EXPECT_LT(worst_error(check.run(kGpu), expected), tolerance_of(precision));
  EXPECT_EQ(counter.count().fused_attention_passes, 0);
  return counter.count().launches();
}

TEST_F(StandInAttention, ByProductsItsLaunchesDependNeitherOnImagesNorOnHeads) {
  faults().fuses_nothing = true;
  for (const Precision precision : {Precision::Fp32, Precision::Tf32, Precision::Bf16}) {
    configure(kGpu, tuned(precision));
    for (const int64_t depth : {8, 5})
      EXPECT_EQ(launches_of({5, 3 * 4 * depth, 7, 3}, 4, precision), launches_of({1, 3 * depth, 7, 3}, 1, precision));
  }
}

TEST_F(StandInAttention, ScoresComeInBlocksOnlyWhereTheyWouldNotFitTheLimit) {
  configure(kGpu, tuned(Precision::Fp32, GpuPath::Plain));
  const Shape many{1, 3 * 8, 1801, 1};  // With two heads, a pass takes 52 MB.
  const int64_t whole = launches_of({1, 3 * 8, 9, 1}, 2, Precision::Fp32);
  EXPECT_EQ(launches_of(many, 2, Precision::Fp32), whole);
  const size_t limit = memory_stats(kGpu).allocated +
                       dry_run_peak(kGpu,
                                    [&] {
                                      const Tensor x = trainable(empty(many, Device::meta()));
                                      sum(attention({x}, 2)).backward();
                                    }) +
                       (8 << 20);
  EXPECT_LT(limit, memory_stats(kGpu).peak_allocated) << "a plan counts small blocks";
  release_cache(kGpu);
  set_memory_limit(kGpu, limit);
  EXPECT_GT(launches_of(many, 2, Precision::Fp32), whole);
}

TEST_F(StandInAttention, ASwappedDescriptorFails) {
  faults().swaps_strides = true;
  EXPECT_EQ(failures_of("attention"), 1) << "only bf16 on the tuned path has descriptors";
}

TEST_F(StandInAttention, IsPartOfTheFirstCheckOfACard) {
  faults().failing_engine = kBackward;
  EXPECT_FALSE(passes_path_check(kGpu, kFastest, {}));
  EXPECT_EQ(counters().last_engine, kForward) << "everything before it has passed";
}

}  // namespace
}  // namespace dyseg::test

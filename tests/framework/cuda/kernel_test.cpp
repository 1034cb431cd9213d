// The tuned launchers' own source, barriers and shared memory included, on the host.
#include <numeric>

#include <dyseg/framework/backend/launch_counter.h>
#include <dyseg/ops/fused.h>
#include <dyseg/ops/math.h>
#include <dyseg/ops/support/internal_ops.h>
#include <dyseg/ops/support/precision.h>

#include "framework/cuda/fixture.h"

namespace dyseg::test {
namespace {

using Tensors = std::vector<Tensor>;

/// Small whole numbers, whose sums are exact in any order.
Tensor whole_numbers(const Shape& shape, RandomKey key) {
  std::vector<float> values(shape.count());
  for (int64_t i = 0; i < shape.count(); ++i) values[i] = static_cast<float>(key.bits(i) % 15) - 7;
  return from_vector(shape, values);
}

/// Of 120 seeded shapes, from one element to more columns than a block and more rows than a grid has threads.
int wrong_sums() {
  RandomStream random{RandomKey(13)};
  int wrong = 0;
  for (int trial = 0; trial < 120; ++trial) {
    const int64_t channels = random.integer(1, trial % 3 == 0 ? 70 : 5) << (trial / 2 % 4);
    const Shape shape{1, channels, random.integer(1, trial % 5 == 0 ? 3 : 1 + 30'000 / channels), 1};
    const Tensor x = whole_numbers(shape, RandomKey(trial));
    const Tensor on_gpu = cast(x.to(kGpu), trial % 2 == 0 ? DType::Float32 : DType::BFloat16);
    const int64_t before = counters().launches;
    const Tensor sums = sum_pixels(on_gpu);
    EXPECT_LE(counters().launches - before, 2);
    wrong += sums.to_vector() == sum_pixels(x).to_vector() ? 0 : 1;
  }
  return wrong;
}

/// A residual block's ops but for its convolutions.
SelfCheck block_of(const Shape& x) {
  const auto run = [](const Tensors& t) {
    const auto norm = [&] {
      return BatchNormTensors{t[1], t[2], zeros(t[1].shape(), t[1].device()), full(t[1].shape(), 1, t[1].device())};
    };
    const Tensor input = for_convolution(t[0]);
    const Tensor pooled = max_pool2d(input, {3, 1, 1});
    const Tensor y = batch_norm(pooled, norm(), {}, {batch_norm(input, norm(), {}, {.relu = true}), false});
    const Tensor z = batch_norm(input, norm(), {}, {t[0], true});
    seed_layers({RandomKey(1)});
    const Tensor thinned = dropout(avg_pool2d(y, {2, 2, 0, true}), 0.2F);
    return Tensors{adaptive_avg_pool2d(thinned, 2) + adaptive_avg_pool2d(z, 2), y, z};
  };
  return check_of("block", {x, {x[1]}, {x[1]}}, run);
}

class Kernels : public StandIn, public testing::WithParamInterface<bool> {
 protected:
  Kernels() {
    faults().threads_run_forwards = GetParam();
    configure(kGpu, tuned(Precision::Fp32));
  }
};

TEST_P(Kernels, SumsAreExactAtEveryWidthInAtMostTwoLaunches) {
  LaunchCounter counter;
  EXPECT_EQ(wrong_sums(), 0);
  for (const char* name : {"1, Joined<ReadPixel<float>", "2, Joined<ReadPixel<float>", "4, Joined<ReadPixel<float>",
                           "1, Joined<ReadPixel<BFloat16>", "2, Joined<ReadPixel<BFloat16>",
                           "4, Joined<ReadPixel<BFloat16>", "8, Joined<ReadPixel<BFloat16>"})
    EXPECT_TRUE(counter.count().kernels.contains(fmt::format("Wide<{} > >", name))) << name;
}

TEST_P(Kernels, AMissingBarrierFails) {
  faults().skips_barriers = true;
  EXPECT_GT(wrong_sums(), 20);
}

TEST_P(Kernels, NormsPoolsAndDropoutMatchTheCpuAtEveryWidthOnRaggedShapes) {
  for (const Shape& x :
       {Shape{2, 1, 31, 33}, Shape{3, 5, 7, 9}, Shape{2, 6, 23, 19}, Shape{1, 12, 17, 21}, Shape{2, 24, 13, 11},
        Shape{2, 18, 22, 10}, Shape{4, 11, 10, 13}, Shape{1, 259, 5, 3}, Shape{2, 2056, 5, 5}}) {
    const CheckResults expected = block_of(x).run(Device::cpu());
    for (const Precision precision : {Precision::Fp32, Precision::Bf16}) {
      configure(kGpu, tuned(precision, GpuPath::Plain));
      const CheckResults narrow = block_of(x).run(kGpu);
      configure(kGpu, tuned(precision));
      LaunchCounter counter;
      const CheckResults wide = block_of(x).run(kGpu);
      EXPECT_LT(worst_error(wide, expected), tolerance_of(precision)) << x.to_string();
      EXPECT_LT(worst_error(wide, narrow), tolerance_of(precision) / 5) << x.to_string();
      const int64_t width = std::gcd(x.count(), precision == Precision::Bf16 ? 8 : 4);
      const char* type = precision == Precision::Bf16 ? "BFloat16" : "float";
      EXPECT_TRUE(counter.count().kernels.contains(fmt::format("Wide<{}, Joined<InputGradient<{}> > >", width, type)));
    }
  }
}

/// Every kernel of the launcher for rows, and the broadcasting ones between them.
SelfCheck rows_of(const Shape& x) {
  return check_of("rows", {x, x, {x[1]}, {x[1]}}, [](const Tensors& t) {
    const Tensor branch = for_convolution(t[1]);
    const auto [sum, normed] = add_and_norm(t[0], {branch, t[2]}, {t[2], t[3], 1e-3F});
    const Tensor shares = softmax(branch) * static_cast<float>(branch.size(1));
    return Tensors{normed * max(branch, {1}) + shares * mean(sum, {1}), sum, shares};
  });
}

/// From a few threads to a row, over a warp, to a block that takes it in several turns. No block's rows are all there.
int wrong_rows(Precision precision) {
  configure(kGpu, tuned(precision));
  int wrong = 0;
  for (const Shape& x :
       {Shape{1, 3, 67, 1}, {3, 32, 5, 5}, {1, 101, 3, 3}, {1, 384, 11, 1}, {1, 301, 3, 1}, {1, 2568, 5, 1}})
    wrong += worst_error(rows_of(x).run(kGpu), rows_of(x).run(Device::cpu())) < tolerance_of(precision) ? 0 : 1;
  return wrong;
}

TEST_P(Kernels, RowsMatchTheCpuHoweverManyThreadsShareOne) {
  EXPECT_EQ(wrong_rows(Precision::Fp32), 0);
  EXPECT_EQ(wrong_rows(Precision::Bf16), 0);
  faults().skips_barriers = true;
  EXPECT_EQ(wrong_rows(Precision::Fp32), 6);
}

TEST_P(Kernels, BroadcastsOfAnyShapeAreExactAndWide) {
  RandomStream random{RandomKey(23)};
  for (int trial = 0; trial < 100; ++trial) {
    const Shape whole{random.integer(1, 3), random.integer(1, 5) << (trial % 2 * 3), random.integer(1, 7),
                      random.integer(1, 7)};
    Shape part = whole;
    for (int axis = 0; axis < 4; ++axis) part = random.chance(0.5) ? part.with(axis, 1) : part;
    const Tensor a = cast(whole_numbers(whole, RandomKey(trial)), DType::BFloat16);
    const Tensor b =
        cast(whole_numbers(part, RandomKey(trial + 100)), trial % 3 == 0 ? DType::Float32 : DType::BFloat16);
    const Tensors on_gpu{a.to(kGpu), b.to(kGpu)};
    LaunchCounter counter;
    const Tensor found = on_gpu[1] - on_gpu[0];
    EXPECT_EQ(counter.count().all_kernels().wide_bytes, found.bytes() + a.bytes() + b.bytes());
    EXPECT_EQ(to_float32(found).to_vector(), (to_float32(b) - to_float32(a)).to_vector())
        << whole.to_string() << part.to_string();
  }
}

INSTANTIATE_TEST_SUITE_P(StandIn, Kernels, testing::Bool(),
                         [](const auto& order) { return order.param ? "forwards" : "backwards"; });

TEST_F(StandIn, ASumRepeatsBitForBitWhateverOrderItsThreadsRunIn) {
  configure(kGpu, tuned(Precision::Fp32));
  const Tensor x = random_tensor({2, 24, 61, 67}, 1, kGpu);
  const std::vector<float> first = sum_pixels(x).to_vector();
  faults().threads_run_forwards = true;
  EXPECT_EQ(sum_pixels(x).to_vector(), first);
}

TEST_F(StandIn, AReturnBeforeABarrierFails) {
  const auto run = [] {
    cudaStream_t stream = nullptr;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    stand_in::launch(1, 4, stream, [] {
      if (stand_in::position.thread_index.x != 1) stand_in::barrier();
    });
    cudaStreamSynchronize(stream);
  };
  EXPECT_DEATH(run(), "a barrier that others never reach");
}

}  // namespace
}  // namespace dyseg::test

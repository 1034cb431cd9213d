// What the op table cannot say: side effects, ties, extreme values and refusals.
#include <algorithm>
#include <cmath>

#include <dyseg/ops/math.h>
#include <dyseg/ops/nn.h>
#include <dyseg/ops/shapes.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

using testing::Each;
using testing::FloatNear;

constexpr Device kCpu = Device::cpu();

BatchNormTensors fresh_norm(int64_t channels) {
  return {full({channels}, 1, kCpu), zeros({channels}, kCpu), zeros({channels}, kCpu), full({channels}, 1, kCpu)};
}

TEST(BatchNorm, RunningVarianceIsUnbiased) {
  const BatchNormTensors norm = fresh_norm(1);
  batch_norm(from_vector({2, 1, 1, 2}, {1, 2, 3, 6}), norm);
  EXPECT_NEAR(norm.mean.item(), 0.1 * 3, 1e-6);
  EXPECT_NEAR(norm.variance.item(), 0.9 + 0.1 * 14 / 3, 1e-6);
}

TEST(BatchNorm, RunningStatisticsStayInEvaluationAndOverOneValue) {
  const BatchNormTensors norm = fresh_norm(2);
  batch_norm(random_tensor({2, 2, 3, 3}, 1), norm, {.use_batch_statistics = false});
  batch_norm(random_tensor({1, 2, 1, 1}, 2), norm);
  EXPECT_THAT(norm.mean.to_vector(), Each(0));
  EXPECT_THAT(norm.variance.to_vector(), Each(1));
}

TEST(BatchNorm, ALargeMeanDoesNotCancelTheVariance) {
  const Tensor x = random_tensor({2, 8, 40, 40}, 1);
  EXPECT_LT(relative_error(batch_norm(x + 300, fresh_norm(8)), batch_norm(x, fresh_norm(8))), 1e-3);
}

TEST(MaxPool, ATieGoesToTheFirstCell) {
  const Tensor x = trainable(full({1, 1, 2, 2}, 7, kCpu));
  max_pool2d(x, {.kernel = 2, .stride = 2}).backward();
  EXPECT_THAT(x.grad().to_vector(), ElementsAre(1, 0, 0, 0));
}

TEST(Ops, ANanIsNotHidden) {
  const Tensor x = from_vector({1, 1, 2, 2}, {1, NAN, 3, 2});
  for (const Tensor& y :
       {relu(x), leaky_relu(x, 0.2F), sigmoid(x), softmax(x, 3), max_pool2d(x, {.kernel = 2, .stride = 2})}) {
    EXPECT_TRUE(std::isnan(sum(y).item()));
  }
}

TEST(Ops, HugeLogitsStayFinite) {
  const Tensor x = from_vector({1, 2, 1, 1}, {1e4, -1e4});
  EXPECT_THAT(softmax(x).to_vector(), ElementsAre(1, 0));
  EXPECT_THAT(sigmoid(x).to_vector(), ElementsAre(1, 0));
  EXPECT_EQ(cross_entropy(x, from_vector<int32_t>({1, 1, 1}, {1})).item(), 2e4);
}

TEST(CrossEntropy, AFullyIgnoredBatchGivesZeroLossAndGradient) {
  const Tensor logits = trainable(random_tensor({2, 3, 4, 5}, 1));
  const Tensor loss = cross_entropy(logits, full({2, 4, 5}, 255, kCpu, DType::Int32));
  loss.backward();
  EXPECT_EQ(loss.item(), 0);
  EXPECT_THAT(logits.grad().to_vector(), Each(0));
}

TEST(CrossEntropy, ALabelOutOfRangeIsNamed) {
  for (const int32_t label : {3, -1, INT32_MAX}) {
    EXPECT_THAT(message_of([&] {
                  cross_entropy(random_tensor({1, 3, 1, 2}, 1), from_vector<int32_t>({1, 1, 2}, {0, label}));
                }),
                HasSubstr(fmt::format("label {} (image 0, row 0, column 1)", label)));
  }
}

TEST(Dropout, DropsItsShareAndDoesNotDependOnHowABatchIsSplit) {
  const Tensor y = dropout(full({4, 10, 50, 50}, 1, kCpu), 0.1F, {RandomKey(1)});
  const auto values = y.to_vector();
  EXPECT_NEAR(std::count(values.begin(), values.end(), 0.0F), 10000, 400);
  const Tensor half = full({2, 10, 50, 50}, 1, kCpu);
  EXPECT_EQ(concat({dropout(half, 0.1F, {RandomKey(1), 0}), dropout(half, 0.1F, {RandomKey(1), 2})}, 0).to_vector(),
            values);
  EXPECT_NE(dropout(full(y.shape(), 1, kCpu), 0.1F, {RandomKey(2)}).to_vector(), values);
}

TEST(Arithmetic, TakesNumbersOnEitherSide) {
  const Tensor x = from_vector({2}, {1, 4});
  EXPECT_THAT(((1 - (2 * -x + 3) / 4) - 0.5F).to_vector(), ElementsAre(0.25, 1.75));
  EXPECT_THAT((2 / x).to_vector(), ElementsAre(2, 0.5));
  EXPECT_THAT(compare(from_vector<int32_t>({2}, {1, 2}), Comparison::Less, 1.5F).to_vector<uint8_t>(),
              ElementsAre(1, 0));
}

TEST(Ops, OperandsOfTwoTypesGiveFloat32AndEachGetsAGradientOfItsOwn) {
  const Tensor exact = trainable(random_tensor({2, 4, 3, 3}, 1));
  const Tensor shares = trainable(full({2, 1, 3, 3}, 2, kCpu));
  const Tensor x = cast(exact, DType::BFloat16);
  const Tensor mask = compare(x, Comparison::Greater, shares);
  Tensor total = zeros({}, kCpu);
  for (const Tensor& y :
       {x + shares, shares - x, x * shares, x / shares, concat({x, shares}), where(mask, x, shares)}) {
    EXPECT_EQ(y.dtype(), DType::Float32);
    total = total + sum(y);
  }
  total.backward();
  EXPECT_EQ(exact.grad().to_vector(), (cast(mask, DType::Float32) + (1 - 1 + 2 + 0.5F + 1)).to_vector());
  EXPECT_EQ((2 / x).dtype(), DType::BFloat16);
}

TEST(Shapes, TokensAreThePlanesOwnMemoryAndSplitUndoesConcat) {
  const Tensor x = trainable(random_tensor({2, 5, 3, 4}, 1));
  const Tensor tokens = to_tokens(x);
  EXPECT_EQ(tokens.raw(), x.raw());
  EXPECT_EQ(tokens.to_vector(), permute(reshape(x, {2, 5, 12}), {0, 2, 1}).to_vector());
  const Tensor again = concat(split(to_plane(tokens, x.plane()), 1, {1, 3, 1}));
  EXPECT_EQ(again.to_vector(), x.to_vector());
  sum(again).backward();
  EXPECT_THAT(x.grad().to_vector(), Each(1));
}

TEST(Sum, StaysAccurateOverMillions) {
  EXPECT_THAT(mean(full({4'000'000}, 0.1F, kCpu)).item(), FloatNear(0.1F, 1e-7F));
}

TEST(Ops, RefusalsNameTheOpAndTheShapes) {
  const Tensor x = zeros({2, 3, 4, 5}, kCpu);
  EXPECT_EQ(message_of([&] {
              conv2d(x, zeros({8, 4, 3, 3}, kCpu), {});
            }),
            "conv2d: input [2, 3, 4, 5] has 3 channels, but weight [8, 4, 3, 3] needs 4");
  const std::vector<std::pair<std::function<void()>, std::string>> refusals{
      {[&] {
         conv2d(x, zeros({8, 3, 5, 5}, kCpu), {});
       },
       "smaller than"},
      {[&] {
         conv2d(x, zeros({8, 3, 1, 1}, kCpu), zeros({7}, kCpu));
       },
       "bias is [7]"},
      {[&] {
         conv2d(x, zeros({8, 3, 1, 1}, kCpu), {}, {.stride = 0});
       },
       "stride 0"},
      {[&] { batch_norm(x, fresh_norm(4)); }, "scale is [4]"},
      {[&] {
         x + zeros({2, 3, 4, 6}, kCpu);
       },
       "add: shapes"},
      {[&] {
         x* zeros({3, 4, 5}, kCpu);
       },
       "give both four axes"},
      {[&] { x + zeros(x.shape(), Device::meta()); }, "input 1 is on meta"},
      {[&] {
         concat({x, zeros({2, 3, 4, 6}, kCpu)});
       },
       "differ off axis 1"},
      {[&] {
         matmul(zeros({2, 3}, kCpu), zeros({2, 3}, kCpu));
       },
       "[2, 3] and [2, 3]"},
      {[&] {
         crop(x, {2, 2}, {3, 3});
       },
       "does not lie inside"},
      {[&] { softmax(x, 4); }, "no axis 4"},
      {[&] { reshape(x, {7}); }, "reshape: input [2, 3, 4, 5] has 120 elements, but [7] has 7"},
      {[&] {
         permute(x, {0, 1, 1, 2});
       },
       "axis 1 twice"},
      {[&] { slice(x, 1, 2, 2); }, "has no 2 from 2 on"},
      {[&] {
         split(x, 1, {1, 1});
       },
       "add up to 2"},
      {[&] { pad(x, 1, -1, 0); }, "must not be negative"},
      {[&] { gather(x, 1, from_vector<int32_t>({1}, {3})); }, "has no position 3"},
      {[&] {
         linear(x, zeros({2, 5}, kCpu), {});
       },
       "needs a weight [K, its channels]"},
      {[&] {
         conv_transpose2d(x, zeros({3, 2, 2, 2}, kCpu), {}, {}, 1);
       },
       "below the stride"},
      {[&] { group_norm(x, 2, x, x); }, "do not divide into 2 groups"},
      {[&] {
         resize(x, {0, 3});
       },
       "must be positive"},
      {[&] { dropout(x, 1, {RandomKey(0)}); }, "below 1"},
      {[&] {
         cross_entropy(x, zeros({2, 4, 5}, kCpu));
       },
       "int32 is needed"},
      {[&] {
         cross_entropy(x, zeros({2, 5, 4}, kCpu, DType::Int32));
       },
       "need labels [2, 4, 5]"}};
  for (const auto& [action, expected] : refusals) EXPECT_THAT(message_of(action), HasSubstr(expected));
}

}  // namespace
}  // namespace dyseg::test

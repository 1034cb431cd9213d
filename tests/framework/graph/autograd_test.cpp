#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/ops/ops.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

constexpr Device kCpu = Device::cpu();

Tensor variable(float value) { return trainable(full({}, value, kCpu)); }

/// An op that does nothing but run `probe` during backward.
Tensor probed(const Tensor& x, const std::function<void(Grads&)>& probe, const Tensor& second = {}) {
  return Op("probe", {x, second}).record(x, [probe](const Tensor& dy, Grads& grads) {
    probe(grads);
    grads.add(0, dy);
  });
}

TEST(Autograd, SumsOverAllPaths) {
  const Tensor x = variable(3);
  const Tensor square = x * x;
  (square * square + square + x).backward();
  EXPECT_EQ(x.grad().item(), 4 * 27 + 6 + 1);
}

TEST(Autograd, AccumulatesOverCallsWithoutTouchingSharedGradients) {
  const Tensor a = variable(1);
  const Tensor b = variable(1);
  const Tensor seed = full({}, 1, kCpu);
  (a + b).backward(seed);
  (a * 5).backward();
  EXPECT_EQ(a.grad().item(), 6);
  EXPECT_EQ(b.grad().item(), 1);
  EXPECT_EQ(seed.item(), 1);
  a.clear_grad();
  EXPECT_FALSE(a.grad().defined());
}

TEST(Autograd, NoGradDetachAndStopGradientCutTheGraph) {
  const Tensor x = variable(3);
  const Tensor frozen = variable(2);
  frozen.set_stop_gradient(true);
  (x * x.detach() * frozen).backward();
  EXPECT_EQ(x.grad().item(), 6);
  EXPECT_FALSE(frozen.grad().defined());
  const NoGrad no_grad;
  EXPECT_FALSE((x * x).requires_grad());
}

TEST(Autograd, AsksOnlyForGradientsThatAreNeeded) {
  std::vector<bool> needs;
  probed(
      variable(1),
      [&](Grads& grads) {
        needs = {grads.needs(0), grads.needs(1)};
      },
      full({}, 1, kCpu))
      .backward();
  EXPECT_THAT(needs, ElementsAre(true, false));
}

TEST(Autograd, FreesSavedTensorsAsItGoes) {
  const Tensor x = trainable(full({1 << 16}, 1, kCpu));
  const size_t before = memory_stats(kCpu).allocated;
  size_t at_the_last_node = 0;
  Tensor y = probed(x, [&](Grads&) { at_the_last_node = memory_stats(kCpu).allocated; });
  for (int i = 0; i < 10; ++i) y = sigmoid(y);
  y = sum(y);
  ASSERT_GE(memory_stats(kCpu).allocated - before, 10 * x.bytes());
  y.backward();
  EXPECT_LT(at_the_last_node - before, 2 * x.bytes());
}

TEST(Autograd, AFrozenWeightKeepsNoActivation) {
  const Tensor x = trainable(full({1, 8, 64, 64}, 1, kCpu));
  const Tensor weight = full({8, 8, 1, 1}, 1, kCpu);
  const size_t before = memory_stats(kCpu).allocated;
  const Tensor loss = sum(conv2d(x * 2, weight, {}));
  EXPECT_LT(memory_stats(kCpu).allocated - before, x.bytes());
}

TEST(Autograd, LongChainsNeedNoStack) {
  const Tensor x = variable(0);
  for (const bool differentiate : {true, false}) {
    Tensor y = x;
    for (int i = 0; i < 100'000; ++i) y = probed(y, [](Grads&) {});
    if (differentiate) y.backward();
  }
  EXPECT_EQ(x.grad().item(), 1);
}

TEST(Autograd, DetectsAWriteToASavedTensor) {
  const Tensor x = variable(3);
  const Tensor y = x * x;
  x.detach().mutable_data()[0] = 4;
  EXPECT_THAT(message_of([&] { y.backward(); }), AllOf(HasSubstr("multiply"), HasSubstr("overwritten")));
}

TEST(Autograd, Refusals) {
  const Tensor y = sigmoid(variable(1));
  y.backward();
  EXPECT_THAT(message_of([&] { y.backward(); }), HasSubstr("earlier backward"));
  EXPECT_THAT(message_of([] { full({}, 1, kCpu).backward(); }), HasSubstr("nothing trainable"));
  EXPECT_THAT(message_of([] { trainable(zeros({2}, kCpu)).backward(); }), HasSubstr("needs a seed"));
}

TEST(OpObserver, SeesNamesAttributesAndShapes) {
  std::vector<std::string> seen;
  const Tensor x = zeros({1, 2, 3, 3}, Device::meta());
  {
    const OpObserver observer([&](const Op& op, const Tensor& output) {
      seen.push_back(
          fmt::format("{} {}={} {}", op.name(), op.attributes()[0].name, op.attributes()[0].value, output.shape()));
    });
    softmax(resize(x, {5, 7}));
  }
  softmax(x);
  EXPECT_THAT(seen, ElementsAre("resize height=5 [1, 2, 5, 7]", "softmax axis=1 [1, 2, 5, 7]"));
}

}  // namespace
}  // namespace dyseg::test

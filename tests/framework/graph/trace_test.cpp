#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/graph/trace.h>
#include <dyseg/ops/math.h>
#include <dyseg/ops/support/internal_ops.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

using Function = std::function<Tensor(const Tensor&)>;

const Shape kShape{1, 4, 5, 6};

Trace traced(const Function& function) {
  return trace_of([&](const Tensor& x) { return Tensors{function(x)}; }, empty(kShape, Device::meta()));
}

std::vector<std::string> names_of(const Trace& trace) {
  std::vector<std::string> names;
  names.reserve(trace.steps.size());
  for (const Trace::Step& step : trace.steps) names.emplace_back(step.where.op);
  return names;
}

/// Of a function whose weights are the same each time, on any device.
std::vector<std::string> folded_steps(const Function& function) {
  Trace trace = traced(function);
  trace.fold();
  EXPECT_EQ(trace.obstacle(), "");
  const Tensor x = random_tensor(kShape, 1);
  EXPECT_LT(relative_error(trace.run(trace.constants_on(x.device()), x)[0], function(x)), 1e-6);
  return names_of(trace);
}

Tensor convolved(const Tensor& x) {
  return conv2d(x, random_tensor({4, 4, 3, 3}, 2).to(x.device()), {}, {.padding = 1});
}

Tensor normalized(const Tensor& x) {
  const Tensor numbers = from_vector({4}, {1, 2, 3, 4}, x.device());
  return batch_norm(x, {numbers, numbers, numbers.clone(), full({4}, 2, x.device())}, {.use_batch_statistics = false});
}

TEST(Trace, FoldsOneActivationIntoItsConvolution) {
  const auto pointwise = [](const Tensor& x) { return conv2d(x, random_tensor({4, 4, 1, 1}, 2).to(x.device()), {}); };
  EXPECT_THAT(folded_steps([&](const Tensor& x) { return hard_swish(normalized(pointwise(x)) + x); }),
              ElementsAre("conv2d_and_norm"));
  EXPECT_THAT(folded_steps([](const Tensor& x) { return clamp(normalized(convolved(x)), 0, 6) + x; }),
              ElementsAre("conv2d_and_norm", "add"));
  EXPECT_THAT(folded_steps([](const Tensor& x) { return clamp(normalized(convolved(x)), 0, 1); }),
              ElementsAre("conv2d_and_norm", "clamp"));
  EXPECT_THAT(folded_steps([&](const Tensor& x) { return gelu(gelu(normalized(pointwise(x)))); }),
              ElementsAre("conv2d_and_norm", "gelu"));
  EXPECT_THAT(folded_steps([&](const Tensor& x) { return bias_and_gelu(pointwise(x), full({4}, 1, x.device())); }),
              ElementsAre("conv2d_and_gelu"));
}

TEST(Trace, FoldsANormAShortcutAndReluIntoTheirConvolution) {
  EXPECT_THAT(folded_steps([](const Tensor& x) { return relu(x + normalized(convolved(x))); }),
              ElementsAre("conv2d_and_norm"));
  EXPECT_THAT(folded_steps([](const Tensor& x) { return relu(normalized(convolved(x))) + x; }),
              ElementsAre("conv2d_and_norm", "add"));
  EXPECT_THAT(folded_steps([](const Tensor& x) { return normalized(convolved(x)) + x + x; }),
              ElementsAre("conv2d_and_norm", "add"));
  EXPECT_THAT(folded_steps([](const Tensor& x) {
                return normalized(convolved(x)) + mean(x, {2, 3});
              }),
              testing::UnorderedElementsAre("conv2d_and_norm", "mean", "add"));
  const auto read_twice = [](const Tensor& x) {
    const Tensor y = convolved(x);
    return normalized(y) * y;
  };
  EXPECT_THAT(folded_steps(read_twice), ElementsAre("conv2d", "batch_norm", "multiply"));
}

TEST(Trace, KeepsOnlyWhatTheResultNeeds) {
  const auto function = [](const Tensor& x) {
    sigmoid(x);
    return 2 / exp(x.clone().detach());
  };
  EXPECT_THAT(folded_steps(function), ElementsAre("exp", "divide"));
}

TEST(Trace, NamesWhatItCannotStandInFor) {
  const auto changes_in_place = [](const Tensor& x) {
    const Tensor y = relu(x);
    accumulate(y, x);
    return sigmoid(y.view({120}));
  };
  EXPECT_EQ(traced(changes_in_place).obstacle(), "an input of view was made or changed outside any op");
  EXPECT_THAT(traced(empty_like).obstacle(), HasSubstr("the model's result was made"));
  const auto own_gelu = [](const Tensor& x) { return Op("gelu", {x}).record(empty_like(x)); };
  EXPECT_EQ(traced(own_gelu).obstacle(), "gelu has no description") << "its name does not make it dyseg's";
}

TEST(Trace, FoldsNothingIntoAValueThatIsAnOutputToo) {
  const auto both = [](const Tensor& x) {
    const Tensor y = convolved(x);
    return Tensors{normalized(y), y};
  };
  Trace trace = trace_of(both, empty(kShape, Device::meta()));
  trace.fold();
  const Tensor x = random_tensor(kShape, 1);
  const Tensors found = trace.run(trace.constants_on(x.device()), x);
  for (const size_t i : {0, 1}) EXPECT_EQ(found.at(i).to_vector(), both(x)[i].to_vector());
}

TEST(Gradients, PassThroughViewsCastsAndCopies) {
  const Tensor x = trainable(full({2, 3}, 1, Device::cpu()));
  sum(cast(cast((x * 2).clone().view({6}), DType::BFloat16), DType::Float32).to(Device::cpu()).elements(1, {4}))
      .backward();
  EXPECT_THAT(x.grad().to_vector(), ElementsAre(0, 2, 2, 2, 2, 0));
  EXPECT_TRUE(Op("made_of_others", {x}).record(x * 2).requires_grad());
  const Tensor changed = x.clone();
  changed.mutable_data()[0] = 7;
  EXPECT_FALSE(Op("without_backward", {x}).record(changed).requires_grad());
}

TEST(Gradients, NeverLandInBorrowedMemory) {
  std::vector<float> lent(6, 3);
  const Tensor x = trainable(full({2, 3}, 1, Device::cpu()));
  const Tensor y = x * 2;
  // Each sum gets a borrowed term that nothing else holds.
  const auto lends = [&](const Tensor& input) {
    return Op("lends", {input}).record(input.detach(), [&](const Tensor& dy, Grads& grads) {
      grads.add(0, borrow(lent.data(), dy.shape(), dy.dtype(), nullptr));
    });
  };
  sum(lends(y) + lends(y) + lends(x)).backward();
  EXPECT_THAT(x.grad().to_vector(), testing::Each(15));
  EXPECT_THAT(lent, testing::Each(3));
}

TEST(Recompute, GoesByEachOpsOwnCostAndGivesTheSameGradient) {
  const auto gradient_under = [](Recompute::Choice choice, size_t& held) {
    const Tensor w = trainable(random_tensor({64, 64}, 1));
    const Recompute recompute(choice);
    const size_t before = memory_stats(Device::cpu()).allocated;
    const Tensor loss = sum(gelu(matmul(gelu(matmul(w, w)), w)));
    held = memory_stats(Device::cpu()).allocated - before;
    EXPECT_THAT(recompute.costs(), ElementsAre(64, 64));
    loss.backward();
    return w.grad().to_vector();
  };
  size_t none = 0;
  size_t one = 0;
  size_t both = 0;
  const auto expected = gradient_under({}, none);
  EXPECT_EQ(gradient_under({64, 1}, one), expected);
  EXPECT_EQ(gradient_under({65, 0}, both), expected);
  EXPECT_EQ(none - one, 64 * 64 * sizeof(float));
  EXPECT_EQ(one - both, 64 * 64 * sizeof(float));
}

}  // namespace
}  // namespace dyseg::test

// Losses, optimisers and schedules, as configs build them.
#include <cmath>

#include <dyseg/framework/registry.h>
#include <dyseg/ops/loss.h>
#include <dyseg/ops/losses/rare_class_losses.h>
#include <dyseg/ops/optim/schedule.h>
#include <dyseg/ops/optimizer.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

constexpr double kRate = 0.1;

/// The loss is w^2 / 2 + w, so the gradient is w + 1.
void take_step(Optimizer& optimizer, const Tensor& w) {
  sum(w * w / 2 + w).backward();
  optimizer.step({{"w", w}}, kRate);
  w.clear_grad();
}

void expect_follows(const std::string& config, const std::function<double(double w, double g, int step)>& rule) {
  const auto optimizer = build<Optimizer>(yaml(config));
  const Tensor w = trainable(full({37}, 2, Device::cpu()));
  double expected = 2;
  for (int step = 1; step <= 5; ++step) {
    take_step(*optimizer, w);
    expected = rule(expected, expected + 1, step);
    EXPECT_THAT(w.to_vector(), testing::Each(testing::FloatNear(static_cast<float>(expected), 2e-6F)))
        << config << ", step " << step;
  }
}

TEST(Optimizer, SgdVariants) {
  const auto with = [](double momentum, bool nesterov) {
    return [=, v = 0.0](double w, double g, int) mutable {
      g += 0.05 * w;
      v = momentum * v + g;
      return w - kRate * (nesterov ? g + momentum * v : v);
    };
  };
  expect_follows("{type: sgd, weight_decay: 0.05}", with(0.9, false));
  expect_follows("{type: SGD, weight_decay: 0.05}", with(0, false));
  expect_follows("{type: SGD, momentum: 0.5, weight_decay: 5e-2}", with(0.5, false));
  expect_follows("{type: Momentum, use_nesterov: True, weight_decay: 0.05}", with(0.9, true));
}

TEST(Optimizer, AdamVariants) {
  const auto with = [](double beta2, double coupled, double decoupled) {
    return [=, m = 0.0, v = 0.0](double w, double g, int step) mutable {
      g += coupled * w;
      m = 0.9 * m + 0.1 * g;
      v = beta2 * v + (1 - beta2) * g * g;
      return w * (1 - kRate * decoupled) -
             kRate * m / (1 - std::pow(0.9, step)) / (std::sqrt(v / (1 - std::pow(beta2, step))) + 1e-8);
    };
  };
  expect_follows("{type: Adam}", with(0.999, 0, 0));
  expect_follows("{type: Adam, beta2: 0.99, weight_decay: 3}", with(0.99, 3, 0));
  expect_follows("{type: AdamW}", with(0.999, 0, 0.01));
}

TEST(Optimizer, StateCarriesOverExactlyAndOnlyToItsOwnKind) {
  const auto first = build<Optimizer>(yaml("{type: AdamW}"));
  const Tensor w = trainable(random_tensor({9}, 1));
  take_step(*first, w);
  const auto second = build<Optimizer>(yaml("{type: AdamW}"));
  const Tensor copy = trainable(w.detach().clone());
  second->load_state(first->state(), {{"w", copy}});
  take_step(*first, w);
  take_step(*second, copy);
  EXPECT_EQ(w.to_vector(), copy.to_vector());
  EXPECT_THAT(input_error([&] {
                build<Optimizer>(yaml("{type: sgd}"))->load_state(first->state(), {{"w", w}});
              }),
              HasSubstr("w.velocity"));
  EXPECT_THAT(input_error([&] {
                build<Optimizer>(yaml("{type: SGD}"))->load_state(first->state(), {{"w", w}});
              }),
              HasSubstr("w.moment1"));
}

void expect_rates(const std::string& config, const std::vector<std::pair<int, double>>& rates) {
  const auto schedule = build<Schedule>(yaml(config), yaml("{iters: 100}"));
  for (const auto& [step, rate] : rates) EXPECT_NEAR(schedule->rate(step), rate, 5e-7) << config << ", step " << step;
}

TEST(Schedule, PolynomialMatchesAPaddleSegLog) {
  expect_rates("{type: PolynomialDecay, learning_rate: 0.01, end_lr: 1e-5, decay_steps: 40000}",
               {{0, 0.01}, {9, 0.009998}, {29, 0.009993}, {99, 0.009978}, {40000, 1e-5}, {50000, 1e-5}});
}

TEST(Schedule, OtherShapes) {
  expect_rates("{type: PolynomialDecay, learning_rate: 1, power: 1}", {{25, 0.75}, {100, 0}});
  expect_rates("{type: PolynomialDecay, learning_rate: 1, power: 1, cycle: true}", {{0, 1}, {100, 0}, {150, 0.25}});
  expect_rates("{type: CosineAnnealingDecay, learning_rate: 1, eta_min: 0.2, T_max: 10}",
               {{0, 1}, {5, 0.6}, {10, 0.2}, {20, 1}});
  expect_rates("{type: StepDecay, learning_rate: 1, step_size: 10}", {{9, 1}, {10, 0.1}, {25, 0.01}});
  expect_rates("{type: MultiStepDecay, learning_rate: 1, milestones: [3, 7], gamma: 0.5}",
               {{2, 1}, {3, 0.5}, {7, 0.25}});
  expect_rates("{type: PiecewiseDecay, boundaries: [3, 7], values: [0.5, 0.2, 0.1]}", {{2, 0.5}, {3, 0.2}, {7, 0.1}});
}

TEST(Schedule, WarmupRisesThenTheDecayFillsTheRest) {
  expect_rates("{type: PolynomialDecay, learning_rate: 1, power: 1, warmup_iters: 20, warmup_start_lr: 0.2}",
               {{0, 0.2}, {10, 0.6}, {20, 1}, {60, 0.5}, {100, 0}});
}

TEST(Schedule, Refusals) {
  EXPECT_THAT(input_error([] { build<Schedule>(yaml("{type: PiecewiseDecay, boundaries: [3], values: [1]}")); }),
              HasSubstr("need 2 values"));
  EXPECT_THAT(
      input_error([] { build<Schedule>(yaml("{type: PiecewiseDecay, boundaries: [3, 2], values: [1, 1, 1]}")); }),
      HasSubstr("must rise"));
}

TEST(Criterion, WeighsEachOutputByItsCoefficient) {
  const Tensor image = zeros({1, 3, 6, 8}, Device::cpu());
  const Logits main{random_tensor({1, 2, 3, 4}, 1), image};
  const Logits auxiliary{random_tensor({1, 2, 2, 2}, 2), image};
  const Tensor labels = argmax(random_tensor({1, 2, 6, 8}, 3));
  const Criterion criterion(yaml("{types: [{type: CrossEntropyLoss, weight: [1, 3]}], coef: [1, 0.4]}"), 2, 2, 255);
  const auto loss = [&](const Logits& logits) {
    return cross_entropy(logits.full_size(), labels, from_vector({2}, {1, 3})).item();
  };
  EXPECT_NEAR(criterion({main, auxiliary}, labels).item(), loss(main) + 0.4 * loss(auxiliary), 1e-6);
}

TEST(Criterion, Refusals) {
  const auto refusal = [](const std::string& config) {
    return input_error([&] { Criterion(yaml(config), 2, 3, 255); });
  };
  EXPECT_THAT(refusal("{types: [{type: CrossEntropyLoss}], coef: [1]}"),
              HasSubstr("1 coefficients, but the model has 2 outputs"));
  EXPECT_THAT(refusal("{types: [], coef: [1, 1]}"), HasSubstr("0 losses for 2 outputs"));
  EXPECT_THAT(refusal("{types: [{type: CrossEntropyLoss, weight: [1, 2]}], coef: [1, 1]}"),
              HasSubstr("2 weights for 3 classes"));
  EXPECT_THAT(refusal("{types: [{type: CrossEntropyLoss, ignore_index: 0}], coef: [1, 1]}"),
              HasSubstr("the data set ignores 255"));
}

TEST(Criterion, BuildsEachLossFromItsOptions) {
  const Logits logits{random_tensor({2, 3, 4, 5}, 1), zeros({2, 1, 9, 11}, Device::cpu())};
  const Tensor labels = argmax(random_tensor({2, 4, 9, 11}, 2));
  const auto loss_of = [&](const std::string& type) {
    return Criterion(yaml("{coef: [1], types: [" + type + "]}"), 1, 3, 3)({logits}, labels).item();
  };
  const Tensor weights = from_vector<float>({3}, {1, 2, 4});
  const float ohem = ohem_cross_entropy(logits, labels, {0.2F, 9}, weights, 3).item();
  const float dice = dice_loss(logits.full_size(), labels, 2, weights, 3).item();
  const float lovasz = lovasz_softmax(logits.full_size(), labels, from_vector<float>({3}, {1, 0, 1}), 3).item();
  EXPECT_EQ(loss_of("{type: OhemCrossEntropyLoss, thresh: 0.2, min_kept: 9, weight: [1, 2, 4]}"), ohem);
  EXPECT_FLOAT_EQ(loss_of("{type: MixedLoss, coef: [0.5, 2], losses: [{type: DiceLoss, smooth: 2, weight: [1, 2, 4]}, "
                          "{type: LovaszSoftmaxLoss, classes: [0, 2]}]}"),
                  0.5F * dice + 2 * lovasz);
  const auto refusal = [&](const std::string& type) { return input_error([&] { loss_of(type); }); };
  EXPECT_THAT(refusal("{type: MixedLoss, coef: [1], losses: [{type: DiceLoss, weight: [1]}]}"),
              HasSubstr("1 weights for 3 classes"));
  EXPECT_THAT(refusal("{type: MixedLoss, coef: [1, 1], losses: [{type: DiceLoss}]}"),
              HasSubstr("2 coefficients for 1 losses"));
  EXPECT_THAT(refusal("{type: MixedLoss, coef: [1], losses: [{type: DiceLoss, ignore_index: 9}]}"),
              HasSubstr("the loss ignores 9"));
  EXPECT_THAT(refusal("{type: LovaszSoftmaxLoss, classes: [3]}"), HasSubstr("0 to 2, not 3"));
  EXPECT_THAT(refusal("{type: LovaszSoftmaxLoss, classes: some}"), HasSubstr("present, all or a list"));
}

TEST(Criterion, AFullyIgnoredBatchGivesEveryLossNoGradient) {
  for (const std::string type :
       {"CrossEntropyLoss", "OhemCrossEntropyLoss, min_kept: 5", "DiceLoss", "LovaszSoftmaxLoss"}) {
    const Tensor logits = trainable(random_tensor({2, 3, 4, 5}, 1));
    const Tensor loss = Criterion(yaml("{coef: [1], types: [{type: " + type + "}]}"), 1, 3, 255)(
        {{logits, logits}}, full({2, 4, 5}, 255, Device::cpu(), DType::Int32));
    loss.backward();
    EXPECT_EQ(loss.item(), 0) << type;
    EXPECT_THAT(logits.grad().to_vector(), testing::Each(0)) << type;
  }
}

}  // namespace
}  // namespace dyseg::test

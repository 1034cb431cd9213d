// The losses that are made of other ops, on values small enough to work out by hand.
#include <cmath>

#include <dyseg/framework/registry.h>
#include <dyseg/ops/loss.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

double softplus_of(double x) { return std::log1p(std::exp(x)); }

Tensor loss_of(const std::string& options, const Tensor& logits, const Tensor& labels) {
  return (*build<Loss>(yaml(fmt::format("{{num_classes: {}, type: {}}}", logits.size(1), options))))({logits, logits},
                                                                                                     labels);
}

class SmallLoss : public testing::Test {
 protected:
  double of(const std::string& options, const Tensor& labels) const { return loss_of(options, logits, labels).item(); }

  const Tensor logits = from_vector({1, 2, 1, 4}, std::vector<float>{1, -2, 0.5, 7, /**/ 3, 1, 0, -7});
  const Tensor single = from_vector<int32_t>({1, 1, 4}, {0, 1, 1, 255});
  const Tensor overlapping = from_vector<int32_t>({1, 2, 1, 4}, {1, 0, 255, 255, /**/ 1, 0, 0, 255});
};

TEST_F(SmallLoss, TopKTakesTheWorstPixelsAndCountsIgnoredOnesThatFillItsShare) {
  const double worst = softplus_of(2);
  const double second = softplus_of(0.5);
  const double all = worst + second + softplus_of(-3);
  EXPECT_NEAR(of("CrossEntropyLoss, top_k_percent_pixels: 0.5", single), (worst + second) / 2, 1e-6);
  EXPECT_NEAR(of("CrossEntropyLoss, top_k_percent_pixels: 0.25, weight: [1, 4]", single), second, 1e-6);
  EXPECT_NEAR(of("CrossEntropyLoss, avg_non_ignore: false", single), all / 4, 1e-6);
  EXPECT_NEAR(of("CrossEntropyLoss, top_k_percent_pixels: 0.75", from_vector<int32_t>({1, 1, 4}, {0, 255, 255, 255})),
              worst / 3, 1e-6);
}

TEST_F(SmallLoss, BceAsksOfEachClassAndIgnoresByClass) {
  const double yes = softplus_of(-1) + softplus_of(-3);
  const double no = softplus_of(-2) + softplus_of(1) + softplus_of(0);
  EXPECT_NEAR(of("BCELoss", overlapping), (yes + no) / 5, 1e-6);
  EXPECT_NEAR(of("BCELoss, pos_weight: 3", overlapping), (3 * yes + no) / 5, 1e-6);
  EXPECT_NEAR(of("BCELoss, pos_weight: dynamic", overlapping), (1.2 * yes + no) / 5, 1e-6);
  EXPECT_NEAR(of("BCELoss, weight: dynamic", overlapping), (1.2 * yes + 0.8 * no) / 5, 1e-6);
  EXPECT_EQ(of("BCELoss", single), of("BCELoss", from_vector<int32_t>({1, 2, 1, 4}, {1, 0, 0, 255, 0, 1, 1, 255})));
}

TEST_F(SmallLoss, FocalDiscountsWhatIsRight) {
  const auto term = [](double wrong) { return softplus_of(wrong) * std::pow(1 + std::exp(-wrong), -2); };
  EXPECT_NEAR(of("FocalLoss", overlapping), (0.25 * (term(-1) + term(-3)) + 0.75 * (term(-2) + term(1) + term(0))) / 5,
              1e-6);
}

TEST_F(SmallLoss, LovaszHingeWeighsEachErrorByWhatItAddsToTheJaccardLoss) {
  // The errors are 2 and 1, both on pixels without their class, of which two others have theirs.
  EXPECT_NEAR(of("LovaszHingeLoss", overlapping), 2 * (1 - 2.0 / 3) + 1 * (2.0 / 3 - 2.0 / 4), 1e-6);
  // Of the second class against the first: 3 on a pixel without it, and 1.5 on one of the two with it.
  EXPECT_NEAR(of("LovaszHingeLoss", single), 3 * (1 - 2.0 / 3) + 1.5 * (2.0 / 3 - 1.0 / 3), 1e-6);
}

TEST_F(SmallLoss, GradientsFollowAndAnIgnoredBatchGivesZero) {
  for (const char* options :
       {"BCELoss, weight: dynamic", "FocalLoss", "LovaszHingeLoss", "CrossEntropyLoss, top_k_percent_pixels: 0.5"}) {
    const Tensor z = trainable(logits.detach() + 0.1F);
    loss_of(options, z, single).backward();
    const Tensor step = random_tensor(z.shape(), 1) * 0.01F;
    const float change = (loss_of(options, z + step, single) - loss_of(options, z - step, single)).item();
    EXPECT_NEAR(2 * sum(z.grad() * step).item(), change, 1e-5) << options;
    EXPECT_EQ(of(options, full({1, 1, 4}, 255, Device::cpu(), DType::Int32)), 0) << options;
  }
}

TEST_F(SmallLoss, SoftmaxLossesRefuseOverlappingClasses) {
  for (const char* type : {"CrossEntropyLoss", "OhemCrossEntropyLoss, min_kept: 1", "DiceLoss", "LovaszSoftmaxLoss"})
    EXPECT_THAT(input_error([&] { of(type, overlapping); }), HasSubstr("take BCELoss")) << type;
}

TEST(DetailAggregateLoss, AsksForTheHigherSideOfEachBoundary) {
  const auto loss = build<Loss>(yaml("{type: DetailAggregateLoss, num_classes: 2}"));
  std::vector<float> ids(36);
  std::vector<float> logits(36, -30);
  ids[1 * 6 + 1] = ids[2 * 6 + 4] = 1;
  // The second lies on the grid of every second pixel too, where a cell stands for four.
  for (const int pixel : {1 * 6 + 1, 2 * 6 + 4, 2 * 6 + 5, 3 * 6 + 4, 3 * 6 + 5}) logits[pixel] = 30;
  const Tensor labels = cast(from_vector({1, 6, 6}, ids), DType::Int32);
  const auto on = [&](const Tensor& z) { return (*loss)({z, z}, labels).item(); };
  EXPECT_NEAR(on(from_vector({1, 1, 6, 6}, logits)), 0, 1e-6);
  EXPECT_NEAR(on(zeros({1, 1, 6, 6}, Device::cpu())), std::log(2) + 1 - (5.0 + 1) / (18 + 5 + 1), 1e-6);
  EXPECT_THAT(input_error([&] { on(zeros({1, 2, 6, 6}, Device::cpu())); }), HasSubstr("one channel"));
}

}  // namespace
}  // namespace dyseg::test

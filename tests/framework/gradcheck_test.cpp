#include <dyseg/framework/gradcheck.h>
#include <dyseg/ops/ops.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

using Inputs = std::vector<Tensor>;

/// a * b, whose gradient for b is `factor` times the right one.
auto product_with(float factor) {
  return [factor](const Inputs& in) {
    const Op op("product", in);
    const Tensor a = in[0].detach();
    const Tensor b = in[1].detach();
    return op.record(a * b, [=](const Tensor& dy, Grads& grads) {
      grads.add(0, dy * b);
      if (factor != 0) grads.add(1, dy * a * factor);
    });
  };
}

TEST(Gradcheck, PassesRightGradientsAndLeavesTheInputs) {
  const Tensor x = random_input({2, 4, 7, 6}, 1);
  const Tensor labels = argmax(random_tensor({1, 3, 2, 2}, 2));
  gradcheck(product_with(1), {x, random_input(x.shape(), 2)});
  gradcheck([](const Inputs& in) { return softmax(in[0]); }, {x});
  gradcheck([](const Inputs& in) { return conv2d(in[0], in[1], in[2]); }, {x, random_input({3, 4, 3, 3}, 3), {}});
  gradcheck([](const Inputs& in) { return cross_entropy(in[0], in[1]); }, {random_input({1, 3, 2, 2}, 4), labels});
  gradcheck([](const Inputs& in) { return relu(in[0]); }, {trainable(from_vector<float>({4}, {-1e-3F, 0, 1e-3F, 1}))});
  EXPECT_FALSE(x.grad().defined());
}

TEST(Gradcheck, NamesAGradientThatIsMissingOrOnePercentOff) {
  for (const float factor : {0.0F, 1.01F, -1.0F, NAN}) {
    EXPECT_THAT(message_of([&] {
                  gradcheck(product_with(factor), {random_input({5, 6}, 1), random_input({5, 6}, 2)});
                }),
                AllOf(HasSubstr("input 1 [5, 6], element"), HasSubstr("backward gives")));
  }
}

TEST(Gradcheck, RefusesWhatItCannotJudge) {
  const auto outcome = [](float scale, float shift, const Tensor& x) {
    return message_of([&] { gradcheck([&](const Inputs& in) { return affine(in[0], scale, shift); }, {x}); });
  };
  EXPECT_THAT(outcome(1, 0, random_tensor({9}, 1)), HasSubstr("the result has no gradient"));
  EXPECT_THAT(outcome(1, 2e4F, random_input({9}, 1)), HasSubstr("rounding hides the slopes"));
  EXPECT_THAT(outcome(0, 1, random_input({9}, 1)), HasSubstr("nothing was checked"));
  EXPECT_THAT(outcome(NAN, 0, random_input({9}, 1)), HasSubstr("not finite"));
}

}  // namespace
}  // namespace dyseg::test

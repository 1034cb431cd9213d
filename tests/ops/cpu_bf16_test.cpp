// The CPU's convolutions and products in bf16, against float32 on the same rounded operands.
#include "support/cpu_bf16.h"

#include <random>

#include <dyseg/framework/backend/kept_weights.h>
#include <dyseg/ops/math.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/internal_ops.h>
#include <dyseg/ops/support/precision.h>

namespace dyseg::test {
namespace {

using Tensors = std::vector<Tensor>;
using Function = std::function<Tensor(const Tensors&)>;

Tensor rounded(const Tensor& x) { return cast(cast(x, DType::BFloat16), DType::Float32); }

/// The output, then the gradient of each input.
Tensors results_of(const Function& function, const std::vector<Shape>& shapes, Precision precision, int threads) {
  configure(Device::cpu(), {.precision = precision});
  const int before = thread_count();
  set_thread_count(threads);
  Tensors inputs;
  for (const Shape& shape : shapes) inputs.push_back(trainable(rounded(random_tensor(shape, inputs.size()))));
  const Tensor output = to_float32(function(inputs));
  output.backward(rounded(random_tensor(output.shape(), 99)));
  Tensors results{output.detach()};
  for (const Tensor& input : inputs) results.push_back(input.grad());
  set_thread_count(before);
  return results;
}

/// Each element may be off by one rounding, and by the order of its sum.
void expect_rounded_once(const Tensor& found, const Tensor& expected) {
  const Tensor excess = abs(to_float32(found) - expected) - abs(expected) / 256;
  EXPECT_LE(std::ranges::max(excess.to_vector()), 2e-5 * std::ranges::max(abs(expected).to_vector()));
}

class CpuBf16 : public OnBf16Engines {
 protected:
  static void check_convolution(const Shape& x, const Shape& w, const ConvOptions& options) {
    SCOPED_TRACE(fmt::format("{} {} stride {} dilation {}", x, w, options.stride.width, options.dilation.width));
    const Function layer = [&](const Tensors& in) { return conv2d(in[0], in[1], in[2], options); };
    const Tensors expected = results_of(layer, {x, w, {w[0]}}, Precision::Fp32, 2);
    const Tensors found = results_of(layer, {x, w, {w[0]}}, Precision::Bf16, 3);
    EXPECT_EQ(relative_error(found[0], rounded(found[0])), 0);
    expect_rounded_once(found[0], expected[0]);
    expect_rounded_once(found[1], expected[1]);
    EXPECT_LT(relative_error(found[2], expected[2]), 5e-6) << "a weight's gradient is not rounded";
    EXPECT_LT(relative_error(found[3], expected[3]), 5e-6);
  }
};

TEST_P(CpuBf16, ConvolutionsAcrossTheirBlocks) {
  check_convolution({2, 531, 7, 9}, {277, 531, 1, 1}, {});
  check_convolution({1, 24, 61, 59}, {11, 24, 1, 1}, {});
  check_convolution({1, 2100, 5, 7}, {150, 2100, 1, 1}, {});
  check_convolution({1, 6, 3, 11}, {2101, 6, 1, 1}, {});
  check_convolution({1, 181, 9, 10}, {270, 181, 3, 3}, {.padding = 7, .dilation = 7});
  check_convolution({2, 35, 16, 20}, {50, 35, 3, 3}, {.padding = 1});
  check_convolution({1, 3, 5, 2700}, {16, 3, 3, 3}, {.stride = 2, .padding = 1});
  check_convolution({2, 83, 9, 30}, {83, 1, 5, 5}, {.padding = 2, .groups = 83});
}

TEST_P(CpuBf16, RandomConvolutions) {
  std::mt19937 random(29);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
  for (int i = 0; i < 120; ++i) {
    const int64_t kind = i % 8;  // Depthwise, grouped, any channels, or the even ones that oneDNN takes.
    const int64_t groups = kind == 0 ? up_to(40) : kind == 1 ? up_to(3) : 1;
    const auto channels = [&] { return kind == 0 ? 1 : kind < 4 ? groups - 1 + up_to(40) : 2 * up_to(40); };
    const auto side = [&] { return i % 3 == 0 ? 1 : up_to(4); };
    const Shape w{groups * channels(), channels(), side(), side()};
    const int64_t dilation = up_to(2);
    check_convolution({up_to(2), groups * w[1], 6 + up_to(12), 6 + up_to(30)}, w,
                      {.stride = up_to(2),
                       .padding = {up_to(w[2] * dilation - dilation + 1) - 1, w[3] / 2 * dilation},
                       .dilation = dilation,
                       .groups = groups});
  }
}

TEST_P(CpuBf16, ProductsDoNotDependOnTheThreads) {
  const Function product = [](const Tensors& in) { return matmul(for_convolution(in[0]), for_convolution(in[1])); };
  for (const std::vector<Shape>& shapes : {std::vector<Shape>{{2, 601, 35}, {2, 35, 70}}, {{19, 1100}, {1100, 301}}}) {
    const Tensors expected = results_of(product, shapes, Precision::Fp32, 2);
    const Tensors found = results_of(product, shapes, Precision::Bf16, 1);
    const Tensors threaded = results_of(product, shapes, Precision::Bf16, 3);
    for (size_t i = 0; i < found.size(); ++i) {
      expect_rounded_once(found[i], expected[i]);
      EXPECT_EQ(relative_error(threaded[i], found[i]), 0);
    }
  }
}

/// A norm that doubles is exact in a rounded weight too.
Tensor with_epilogue(const Tensor& x, const Tensor& w, float scale, Curve curve) {
  const int64_t channels = x.size(1);
  Attributes attributes = conv_attributes({.padding = w.size(2) / 2, .groups = channels / w.size(1)});
  attributes.insert(attributes.end(), {{"epsilon", 0}, {"relu", curve == Curve::None}, {"curve", curve}});
  const Tensor shift = random_tensor({channels}, 2);
  return described_op("conv2d_and_norm")
      .run({x, w, {}, full({channels}, scale, x.device()), shift, shift, full({channels}, 1, x.device()), x},
           attributes);
}

TEST_P(CpuBf16, AnEpilogueRoundsOnlyItsResult) {
  const Tensor x = rounded(random_tensor({2, 43, 9, 11}, 1));
  for (const Shape& shape : {Shape{43, 43, 1, 1}, {43, 43, 5, 5}, {43, 1, 3, 3}}) {
    const Tensor w = rounded(random_tensor(shape, 3) * 0.1F);
    for (const Curve curve : {Curve::None, Curve::Relu6, Curve::HardSwish, Curve::Gelu}) {
      SCOPED_TRACE(fmt::format("{} {}", shape, static_cast<int>(curve)));
      configure(Device::cpu(), {});
      const Tensor expected = with_epilogue(x, w, 2, curve);
      configure(Device::cpu(), {.precision = Precision::Bf16});
      expect_rounded_once(with_epilogue(x, w, 2, curve), expected);
    }
  }
}

TEST_P(CpuBf16, KeptWeightsFollowTheirWeightAndNorm) {
  const Tensor x = random_tensor({1, 64, 5, 5}, 1);
  const Tensor w = random_tensor({64, 64, 1, 1}, 2);
  KeptWeights kept;
  const auto check = [&](const Tensor& weight, float scale) {
    const Tensor expected = to_float32(with_epilogue(x, weight, scale, Curve::None));
    const auto scope = kept.use();
    EXPECT_EQ(relative_error(to_float32(with_epilogue(x, weight, scale, Curve::None)), expected), 0);
  };
  const size_t before = memory_stats(Device::cpu()).allocated;
  check(w, 2);
  const size_t one_copy = memory_stats(Device::cpu()).allocated - before;
  EXPECT_EQ(one_copy, GetParam() == cpu::Bf16Engine::Tiles ? w.bytes() / 2 : 0);
  check(w, 2);
  check(w, 3);
  accumulate(w, w);
  check(w, 3);
  for (int i = 0; i < 9; ++i) check(w * static_cast<float>(i), 3);
  EXPECT_LE(memory_stats(Device::cpu()).allocated - before, 2 * one_copy);
}

INSTANTIATE_TEST_SUITE_P(Engines, CpuBf16, OnBf16Engines::both(), OnBf16Engines::name);

}  // namespace
}  // namespace dyseg::test

// Each fast path against the plain one, at sizes that cross its blocks.
#include <dyseg/framework/cpu/convolutions.h>
#include <dyseg/framework/cpu/kernels/vector_kernels.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/ops/fused.h>
#include <dyseg/ops/logits.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/internal_ops.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

using Tensors = std::vector<Tensor>;
using Function = std::function<Tensor(const Tensors&)>;

/// The output, then the gradient of each input.
Tensors results_of(const Function& function, const std::vector<Shape>& shapes, int threads) {
  const int before = thread_count();
  set_thread_count(threads);
  Tensors inputs;
  for (const Shape& shape : shapes) inputs.push_back(trainable(random_tensor(shape, inputs.size())));
  const Tensor output = function(inputs);
  output.backward(random_tensor(output.shape(), 99));
  Tensors results{output.detach()};
  for (const Tensor& input : inputs) results.push_back(input.grad());
  set_thread_count(before);
  return results;
}

/// Results after the first `own_results` come from oneDNN, whose sums depend on the threads.
void expect_as_plain(const Function& function, const std::vector<Shape>& shapes, size_t own_results = SIZE_MAX) {
  SCOPED_TRACE(shapes[0].to_string() + shapes[1].to_string());
  const Tensors fast = results_of(function, shapes, 1);
  const Tensors threaded = results_of(function, shapes, 3);
  cpu::use_narrow_vectors(true);
  const Tensors narrow = results_of(function, shapes, 2);
  cpu::use_narrow_vectors(false);
  const PlainOps plain;
  const Tensors expected = results_of(function, shapes, 2);
  for (size_t i = 0; i < fast.size(); ++i) {
    EXPECT_LT(relative_error(fast[i], expected[i]), 5e-6) << "result " << i;
    EXPECT_LT(relative_error(narrow[i], expected[i]), 5e-6) << "result " << i;
    EXPECT_LE(relative_error(fast[i], threaded[i]), i < own_results ? 0 : 5e-6) << "result " << i;
  }
}

TEST(FastPath, Attention) {
  const auto check = [](const Shape& q, Size2 keys, int64_t heads) {
    const Shape k{q[0], q[1], keys.height, keys.width};
    expect_as_plain([&](const Tensors& in) { return attention(in, heads); }, {q, k, k});
  };
  check({2, 128, 257, 1}, {257, 1}, 2);
  check({1, 21, 23, 31}, {3, 5}, 3);
  check({1, 5, 37, 41}, {40, 39}, 1);  // Several blocks of the plain path too.
}

TEST(FastPath, AttentionOnPackedInputs) {
  expect_as_plain([](const Tensors& in) { return attention(in, 3); }, {{2, 24, 9, 7}, {2, 48, 3, 2}});
  expect_as_plain([](const Tensors& in) { return attention({concat(in)}, 3); }, {{2, 24, 9, 7}, {2, 48, 9, 7}});
}

TEST(FastPath, AShortcutWithItsNorm) {
  const Shape x{3, 37, 19, 11};
  const auto both = [](const Tensors& in) {
    const auto [sum, normed] =
        add_and_norm(in[0], {in[1], in[2], from_vector<float>({3, 1, 1, 1}, {2, 0, 2})}, {in[3], in[4], 1e-5F});
    return sum * normed;
  };
  expect_as_plain(both, {x, x, {37}, {37}, {37}});
}

TEST(Attention, PicksTheBestKeyWhereScoresWouldOverflow) {
  const Tensor keys = from_vector<float>({1, 1, 3, 1}, {-500, 700, 300});
  const Tensor values = from_vector<float>({1, 1, 3, 1}, {1, 2, 3});
  const auto picked = [&] {
    return attention({from_vector<float>({1, 1, 2, 1}, {1, -1}), keys, values}, 1).to_vector();
  };
  EXPECT_THAT(picked(), ElementsAre(2, 1));
  const PlainOps plain;
  EXPECT_THAT(picked(), ElementsAre(2, 1));
}

TEST(Attention, TakesMemoryInProportionToItsTokens) {
  const auto peak = [](int64_t tokens) {
    reset_peak_memory(Device::cpu());
    const Tensor x = trainable(zeros({1, 64, tokens, 1}, Device::cpu()));
    sum(attention({x, x, x}, 1)).backward();
    return memory_stats(Device::cpu()).peak_allocated;
  };
  EXPECT_LT(peak(2000), 4 * peak(500));
}

TEST(FastPath, Winograd) {
  struct Case {
    Shape x;
    int64_t outputs, dilation;
  };
  for (const Case& c : {Case{{2, 16, 45, 51}, 32, 1}, Case{{1, 272, 13, 18}, 144, 1}, Case{{2, 48, 17, 23}, 528, 2},
                        Case{{1, 144, 70, 67}, 16, 4}, Case{{3, 16, 4, 4}, 16, 1}, Case{{2, 18, 21, 19}, 36, 1},
                        Case{{1, 270, 9, 12}, 11, 1}, Case{{2, 3, 33, 35}, 137, 2}}) {
    const Shape w{c.outputs, c.x[1], 3, 3};
    ASSERT_GT(cpu::winograd_gain({c.x, w, c.x.with(1, c.outputs), 1, c.dilation, c.dilation, 1}), 1);
    const ConvOptions options{.padding = c.dilation, .dilation = c.dilation};
    expect_as_plain([&](const Tensors& t) { return conv2d(t[0], t[1], t[2], options); }, {c.x, w, {c.outputs}});
  }
}

TEST(FastPath, AStridedPointwiseConvolutionOfFewChannelsLeavesOtherTensorsAlone) {
  const Tensor x = trainable(random_tensor({2, 4, 12, 16}, 1));
  const Tensor weight = trainable(random_tensor({8, 4, 1, 1}, 2));
  const Tensor loss = sum(conv2d(x, weight, {}, {.stride = 2}));
  // Each second one makes a hole, of which one fits the library's workspace.
  Tensors neighbours;
  for (int i = 0; i < 400; ++i) neighbours.push_back(zeros({64 * (1 + i / 20)}, Device::cpu()));
  for (size_t i = 0; i < neighbours.size(); i += 2) neighbours[i] = {};
  loss.backward();
  for (size_t i = 1; i < neighbours.size(); i += 2) ASSERT_THAT(neighbours[i].to_vector(), testing::Each(0)) << i;
}

TEST(FastPath, RandomStripsLargeKernelsAndSeveralFiltersAChannel) {
  RandomStream random(RandomKey(4));
  const Size2 kernels[] = {{1, 21}, {21, 1}, {1, 11}, {7, 7}, {5, 5}, {3, 3}, {1, 7}, {3, 8}};
  for (int trial = 0; trial < 64; ++trial) {
    const Size2 kernel = kernels[trial % std::size(kernels)];
    const Shape x{random.integer(1, 2), random.integer(2, trial % 5 == 0 ? 150 : 40), random.integer(2, 24),
                  random.integer(2, 50)};
    const Shape w{x[1] * (trial % 7 == 0 ? 6 : 1), 1, kernel.height, kernel.width};
    const int64_t dilation = random.chance(0.6) ? 1 : random.integer(2, 4);
    const ConvOptions options{
        trial % 3 == 0 ? 2 : 1, {dilation * (kernel.height / 2), dilation * (kernel.width / 2)}, dilation, x[1]};
    expect_as_plain([&](const Tensors& t) { return conv2d(t[0], t[1], t[2], options); }, {x, w, {w[0]}}, 4);
  }
}

TEST(FastPath, RandomStridedDilatedAndDepthwiseConvolutions) {
  RandomStream random(RandomKey(3));
  for (int trial = 0; trial < 40; ++trial) {
    const bool depthwise = trial % 2 == 0;
    const Shape x{random.integer(1, 2), random.integer(2, 150), random.integer(13, 30), random.integer(13, 40)};
    const Shape w{depthwise ? x[1] : random.integer(2, 70), depthwise ? 1 : x[1], random.integer(2, 4),
                  random.integer(1, 4)};
    const bool same = trial % 3 == 0;
    const ConvOptions options{{random.integer(1, 3), random.integer(1, 3)},
                              {random.integer(0, 7), random.integer(0, 2)},
                              same ? 1 : Size2(random.integer(1, 4), random.integer(1, 4)),
                              depthwise ? x[1] : 1,
                              same};
    expect_as_plain([&](const Tensors& t) { return conv2d(t[0], t[1], t[2], options); }, {x, w, {w[0]}},
                    depthwise ? 4 : 1);
  }
}

TEST(FastPath, ConvolutionThatIsMostlyPadding) {
  expect_as_plain([](const Tensors& t) { return conv2d(t[0], t[1], t[2], {.padding = 20, .dilation = 20}); },
                  {{1, 300, 33, 32}, {20, 300, 3, 3}, {20}}, 1);
}

TEST(FastPath, PointwiseConvolution) {
  for (const auto& [x, outputs] : {std::pair{Shape{2, 531, 7, 9}, 277}, {{2, 24, 61, 59}, 11}, {{1, 3, 1, 1}, 600}}) {
    expect_as_plain([](const Tensors& t) { return conv2d(t[0], t[1], t[2]); }, {x, {outputs, x[1], 1, 1}, {outputs}});
  }
}

TEST(FastPath, Matmul) {
  expect_as_plain([](const Tensors& t) { return matmul(t[0], t[1]); }, {{1043, 301}, {301, 270}});
}

TEST(FastPath, GradientsOfTwoUsersAreAddedInTheConvolution) {
  const auto twice = [](const Tensors& t) {
    return conv2d(t[0], t[1], {}, {.padding = 1}) + conv2d(t[0], t[2], {}) + t[0];
  };
  expect_as_plain(twice, {{2, 32, 9, 11}, {32, 32, 3, 3}, {32, 32, 1, 1}});
}

TEST(FastPath, FoldedPyramid) {
  for (const bool corners : {false, true}) {
    expect_as_plain(
        [&](const Tensors& t) {
          return pyramid_conv2d(t[0], {t[1], t[2], t[3]}, t[4], t[5], corners);
        },
        {{2, 32, 13, 17}, {2, 8, 6, 6}, {2, 5, 3, 3}, {2, 3, 1, 1}, {48, 48, 3, 3}, {48}});
  }
}

TEST(FastPath, NormShortcutAndRelu) {
  for (const bool adds : {false, true}) {
    const auto unit = [&](const Tensors& t) {
      const BatchNormTensors norm{t[1], t[2], zeros({19}, Device::cpu()), full({19}, 1, Device::cpu())};
      return batch_norm(t[0], norm, {}, {adds ? t[3] : Tensor(), true}) + t[3];
    };
    expect_as_plain(unit, {{2, 19, 31, 33}, {19}, {19}, {2, 19, 31, 33}});
  }
}

TEST(FastPath, NormFoldedIntoTheConvolution) {
  const NoGrad no_grad;
  const Tensor x = random_tensor({2, 32, 9, 11}, 1);
  const BatchNormTensors norm{random_tensor({32}, 2), random_tensor({32}, 3), random_tensor({32}, 4),
                              sigmoid(random_tensor({32}, 5))};
  for (const int64_t kernel : {1, 3, 5}) {
    const auto run = [&] {
      return conv2d_and_norm(x, random_tensor({32, 32, kernel, kernel}, 6), random_tensor({32}, 7),
                             {.padding = kernel / 2}, norm, 1e-5F, {x, true});
    };
    const Tensor fast = run();
    const PlainOps plain;
    EXPECT_LT(relative_error(fast, run()), 5e-6) << kernel;
  }
}

TEST(FastPath, CurvesInTheConvolutionAtBothWidths) {
  const NoGrad no_grad;
  const Tensor x = random_tensor({2, 43, 9, 11}, 1) * 2;
  const Tensor vector = sigmoid(random_tensor({43}, 2));
  for (int i = 0; i < 12; ++i) {
    const int64_t groups = i % 2 == 0 ? 1 : 43;
    const Attributes attributes = [&] {
      Attributes all = conv_attributes({.padding = 2, .groups = groups});
      all.insert(all.end(), {{"epsilon", 1e-5F}, {"curve", 1 + i % 3}});
      return all;
    }();
    const Tensors inputs{
        x, random_tensor({43, 43 / groups, 5, 5}, 3) * (groups == 1 ? 0.03F : 0.2F), {}, vector, vector, vector, vector,
        x};
    cpu::use_narrow_vectors(i >= 6);
    const Tensor fast = described_op("conv2d_and_norm").run(inputs, attributes);
    cpu::use_narrow_vectors(false);
    const PlainOps plain;
    EXPECT_LT(relative_error(fast, described_op("conv2d_and_norm").run(inputs, attributes)), 2e-6) << i;
  }
}

TEST(FastPath, LossWithoutFullSizeLogits) {
  const Tensor labels = argmax(random_tensor({2, 11, 97, 131}, 7));
  expect_as_plain(
      [&](const Tensors& t) {
        return cross_entropy(Logits{t[0] * t[1], labels}, labels);
      },
      {{2, 11, 13, 17}, {1, 11, 1, 1}});
}

}  // namespace
}  // namespace dyseg::test

// --precision bf16 on the CPU. Where the instruction is missing, the same kernel runs on an imitation of it.
#include <bit>

#include <nlohmann/json.hpp>

#include <dyseg/data/datasets/demo_scenes.h>
#include <dyseg/engine/jobs.h>
#include <dyseg/framework/cpu/kernels/strip_kernel.h>
#include <dyseg/framework/cpu/kernels/vector_kernels.h>
#include <dyseg/framework/device.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/ops/ops.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

using Tensors = std::vector<Tensor>;
using Vector [[gnu::vector_size(64)]] = float;

struct ImitatedPairs {
  static void add(Vector& sum, float left, const Vector& right) {
    using Words [[gnu::vector_size(64)]] = uint32_t;
    const auto own = std::bit_cast<uint32_t>(left);
    const auto others = __builtin_bit_cast(Words, right);
    sum += std::bit_cast<float>(own & 0xffff0000U) * __builtin_bit_cast(Vector, others & 0xffff0000U);
    sum += std::bit_cast<float>(own << 16) * __builtin_bit_cast(Vector, others << 16);
  }
};

class CpuBFloat16 : public testing::Test {
 protected:
  void SetUp() override {
    if (!supports(Device::cpu(), Precision::Bf16)) cpu::imitate_pairs(cpu::StripKernel<Vector, ImitatedPairs>::run);
  }
  void TearDown() override {
    configure(Device::cpu(), {});
    cpu::imitate_pairs(nullptr);
  }
};

Tensor as_it_is(const Tensor& x) { return x; }
Tensor rounded(const Tensor& x) { return cast(cast(x, DType::BFloat16), DType::Float32); }

/// A linear layer's result and both its gradients.
Tensors linear_layer(const Shape& shape, int64_t outputs, Precision precision, Tensor (*prepare)(const Tensor&)) {
  configure(Device::cpu(), {.precision = precision});
  const Tensor x = trainable(prepare(random_tensor(shape, 1)));
  const Tensor w = trainable(prepare(random_tensor({outputs, shape[1], 1, 1}, 2)));
  const Tensor y = conv2d(x, w, random_tensor({outputs}, 3));
  y.backward(prepare(random_tensor(y.shape(), 4)));
  return {y.detach(), x.grad(), w.grad()};
}

TEST_F(CpuBFloat16, ALinearLayerRoundsItsOperandsAndNothingElse) {
  for (const auto& [x, outputs] : {std::pair{Shape{2, 531, 7, 9}, 277}, {{1, 24, 61, 59}, 11}, {{1, 3, 5, 1}, 80}}) {
    SCOPED_TRACE(x.to_string());
    const Tensors found = linear_layer(x, outputs, Precision::Bf16, as_it_is);
    const Tensors expected = linear_layer(x, outputs, Precision::Fp32, rounded);
    const Tensors unrounded = linear_layer(x, outputs, Precision::Fp32, as_it_is);
    for (size_t i = 0; i < found.size(); ++i) {
      EXPECT_LT(relative_error(found[i], expected[i]), 5e-6) << "result " << i;
      EXPECT_GT(relative_error(found[i], unrounded[i]), 1e-4) << "result " << i;
    }
  }
}

TEST_F(CpuBFloat16, AJobTakesItAndLeavesTheDeviceAsItWas) {
  const TempDir dir;
  write_demo_dataset(dir / "scenes", 4, 2);
  const auto first_loss = [&](const std::string& precision) {
    const JobOptions job{
        .config = source_path("configs/demo.yml"),
        .opts = {"train_dataset.dataset_root=" + dir / "scenes", "train_dataset.transforms.1.crop_size=32",
                 "model={type: DINOv2, backbone: {type: DINOv2_small, head_channels: 8, blocks: 4}}", "loss.coef=[1]"},
        .device = "cpu",
        .precision = precision};
    TrainOptions options{.save_dir = dir / precision, .iters = 2, .batch_size = 2};
    options.log_iters = 1;
    train(job, options);
    const std::string records = read_file(dir / precision + "/metrics.jsonl");
    return nlohmann::json::parse(records.substr(0, records.find('\n')))["loss"].get<double>();
  };
  const double exact = first_loss("fp32");
  EXPECT_THAT(first_loss("bf16"), AllOf(testing::Ne(exact), testing::DoubleNear(exact, 0.01 * exact)));
  EXPECT_EQ(options_of(Device::cpu()).precision, Precision::Fp32);
}

TEST(CpuPrecision, Bf16IsRefusedWithoutTheInstruction) {
  if (supports(Device::cpu(), Precision::Bf16)) GTEST_SKIP() << "this CPU has it";
  EXPECT_THAT(input_error([] { configure(Device::cpu(), {.precision = Precision::Bf16}); }),
              HasSubstr("needs a GPU, or a CPU with AVX512_BF16"));
}

}  // namespace
}  // namespace dyseg::test

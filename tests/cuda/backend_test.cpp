// The CUDA back end's host code and kernels, on the stand-ins.
#include <set>

#include <dyseg/engine/selfcheck.h>
#include <dyseg/engine/train_step.h>
#include <dyseg/framework/backend.h>
#include <dyseg/framework/op_scopes.h>
#include <dyseg/framework/ranks.h>

#include "ops/op_cases.h"
#include "stand_in.h"
#include "support/support.h"

namespace dyseg::test {
namespace {

using stand_in::counters;
using stand_in::faults;

constexpr Device kGpu = Device::cuda();

class StandIn : public testing::Test {
 protected:
  void TearDown() override {
    faults() = {};
    configure(kGpu, {});
  }

  static int failures_of(const std::string& name) {
    std::vector<SelfCheck> checks = self_checks();
    std::erase_if(checks, [&](const SelfCheck& check) { return check.name != name; });
    return run_self_checks(kGpu, checks);
  }

  /// Each size gets a plan of its own.
  static int engine_for(const ComputeOptions& options, int64_t size) {
    configure(kGpu, options);
    conv2d(random_tensor({1, 2, size, size}, 1, kGpu), random_tensor({2, 2, 3, 3}, 2, kGpu), {}).to(Device::cpu());
    return counters().last_engine;
  }
};

TEST_F(StandIn, EverySelfCheckPassesInEveryPrecision) {
  EXPECT_EQ(run_self_checks(kGpu, self_checks()), 0);
  check_sum_over_ranks(kGpu);
  EXPECT_EQ(counters().nccl_sums, 1);
}

TEST_F(StandIn, SelfChecksCoverEveryOpOfTheTable) {
  std::set<std::string> seen;
  const OpObserver observer([&](const Op& op, const Tensor& /*output*/) { seen.insert(op.name()); });
  const auto inputs_of = [](const auto& shapes, const auto& make) {
    Tensors inputs(shapes.size());
    std::transform(shapes.begin(), shapes.end(), inputs.begin(), make);
    return inputs;
  };
  for (const SelfCheck& check : self_checks())
    check.run(inputs_of(check.inputs, [](const Shape& shape) { return trainable(empty(shape, Device::meta())); }));
  const std::set<std::string> checked = seen;
  for (const OpCase& row : op_cases()) {
    row.op(inputs_of(row.inputs, [](const Input& input) {
      return empty(input.shape, Device::meta(), input.classes == 0 ? DType::Float32 : DType::Int32);
    }));
  }
  EXPECT_EQ(seen, checked);
}

TEST_F(StandIn, AHostReadOfDeviceMemoryFails) {
  const Tensor x = full({4}, 1, kGpu);
  synchronize(kGpu);
  EXPECT_DEATH(fmt::print("{}", x.data()[0]), "SEGV|^$");
}

TEST_F(StandIn, ASwappedDescriptorFails) {
  faults().swaps_strides = true;
  EXPECT_EQ(failures_of("conv2d stem"), 5);
  EXPECT_EQ(failures_of("batch_norm"), 3) << "the fused kernels take no descriptor";
}

TEST_F(StandIn, AMissingSynchronizationFails) {
  faults().skips_synchronizations = true;
  EXPECT_EQ(failures_of("matmul"), 5);
}

TEST_F(StandIn, UploadsSurviveMoreThanBothStagingHalves) {
  std::vector<Tensor> uploaded(5);
  const int64_t before = counters().synchronizations;
  for (int i = 0; i < 5; ++i) uploaded[i] = full({10'000'001}, static_cast<float>(i), Device::cpu()).to(kGpu);
  EXPECT_GT(counters().synchronizations, before) << "a half that the GPU has not read must be waited for";
  for (int i = 0; i < 5; ++i)
    EXPECT_EQ(uploaded[i].elements(0, {1}).item() + uploaded[i].elements(10'000'000, {1}).item(), 2 * i);
}

TEST_F(StandIn, EnginesFollowTheOptionsAndGiveWayWhenTheyFail) {
  EXPECT_EQ(engine_for({Precision::Tf32, false}, 5), 0);
  EXPECT_EQ(engine_for({Precision::Tf32, true}, 5), 1);
  EXPECT_EQ(engine_for({Precision::Fp32}, 5), 3);
  EXPECT_EQ(engine_for({.precision = Precision::Tf32, .deterministic = false, .autotune = true}, 5), 3);
  faults().failing_engine = 0;
  EXPECT_EQ(engine_for({Precision::Tf32, false}, 5), 1);

  backend(kGpu).allocator().release_cache();
  faults().capacity = memory_stats(kGpu).reserved + (2 << 20);
  EXPECT_EQ(engine_for({Precision::Fp32}, 6), 4) << "engine 3's workspace does not fit";
  faults().failing_engine = 4;
  const ContextScope layer({nullptr, "head.conv"});
  EXPECT_THAT(message_of<OutOfMemory>([] { engine_for({Precision::Fp32}, 7); }),
              AllOf(HasSubstr("cuda:0 is out of memory in conv2d (head.conv): 3.0 MiB requested"),
                    HasSubstr("other programs")));
  EXPECT_THAT(message_of([] { engine_for({Precision::Fp32}, 6); }),
              HasSubstr("conv2d (head.conv): cudnnBackendExecute failed"));
}

struct StepCase {
  const char* name;
  Precision precision;
  std::string semi_supervised;
};

class SteadyStep : public StandIn, public testing::WithParamInterface<StepCase> {};

TEST_P(SteadyStep, NeitherWaitsNorAllocatesAndStopsUpdatingAtABadLoss) {
  const TempDir dir;
  for (const char* name : {"image", "label"}) dir.write(name, "");
  dir.write("train.txt", "image label");
  const Config config(source_path("configs/demo.yml"), {{"train_dataset.dataset_root=" + dir.path()},
                                                        {"model.backbone.base_channels=2"},
                                                        {"model.pp_out_channels=4"},
                                                        {"semi_supervised=" + GetParam().semi_supervised}});
  configure(kGpu, {GetParam().precision});
  const Model model(ModelCard::from_config(config), kGpu);
  model.network->initialize(kGpu, RandomKey(1));
  TrainStep step(config, model, *build_dataset(config["train_dataset"]), {});
  step.initialize(RandomKey(1));
  const Tensor images = cast(sigmoid(random_tensor({2, 3, 32, 32}, 1)) * 255, DType::UInt8);
  const std::vector<Batch> batches(step.streams().size(), {images, argmax(random_tensor({2, 6, 32, 32}, 2)), images});
  for (int i = 0; i < 2; ++i) step.run(batches, i, RandomKey(0));
  const stand_in::Counters warm = counters();
  for (int i = 2; i < 4; ++i) step.run(batches, i, RandomKey(0));
  EXPECT_GT(counters().launches, warm.launches);
  EXPECT_EQ(counters().synchronizations, warm.synchronizations);
  EXPECT_EQ(counters().allocations, warm.allocations);
  EXPECT_LT(counters().uploaded_bytes - warm.uploaded_bytes, 2 * batches.size() * images.count() * sizeof(float))
      << "pixels travel as bytes";

  const Tensor weight = model.network->parameters().at("head.conv.weight");
  const Tensor before = weight.clone();
  std::vector<Batch> mislabeled = batches;
  mislabeled[0].labels = full({2, 32, 32}, 77, Device::cpu(), DType::Int32);
  step.run(mislabeled, 4, RandomKey(0));
  step.run(batches, 5, RandomKey(0));
  EXPECT_EQ(step.guard().first_bad_step(), 4);
  EXPECT_EQ(weight.to_vector(), before.to_vector());
}

INSTANTIATE_TEST_SUITE_P(StandIn, SteadyStep,
                         testing::Values(StepCase{"tf32", Precision::Tf32, "null"},
                                         StepCase{"bf16", Precision::Bf16, "null"},
                                         StepCase{"adversarial", Precision::Bf16,
                                                  "{type: Adversarial, semi_start: 0, discriminator_channels: 2, "
                                                  "unlabeled_dataset: {train_path: train.txt}}"},
                                         StepCase{"weak_to_strong", Precision::Bf16,
                                                  "{type: WeakToStrong, unlabeled_dataset: {train_path: train.txt}}"}),
                         [](const auto& step) { return step.param.name; });

}  // namespace

}  // namespace dyseg::test

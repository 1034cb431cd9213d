// Whole training steps on the stand-ins.
#include <dyseg/engine/train/train_step.h>
#include <dyseg/engine/train/trainer.h>

#include "framework/cuda/fixture.h"
#include "tools/program.h"

namespace dyseg::test {
namespace {

struct StepCase {
  const char* name;
  Precision precision;
  const char* config;
  std::vector<Override> changes = {};
  int phases = 1;
};

std::ostream& operator<<(std::ostream& out, const StepCase& step) { return out << step.name; }

class Steps : public ProgramTest, public testing::WithParamInterface<StepCase> {
 protected:
  Config config() const {
    std::vector<Override> changes{{"iters=20"},
                                  {"model.backbone.base_channels=2"},
                                  {"model.backbone.output_stride=16"},
                                  {"lr_scheduler.learning_rate=0.001"},
                                  {"model.pp_out_channels=8"},
                                  {"model.bin_sizes=[2]"},
                                  {"train_dataset.transforms.1.crop_size=[32, 32]"}};
    changes.insert(changes.end(), GetParam().changes.begin(), GetParam().changes.end());
    Config job(dir / GetParam().config, changes);
    if (job.teacher().is_null()) return job;
    if (!exists("teacher")) train_teacher();
    job.set_teacher_file(dir / "teacher/iter_1/model.safetensors");
    return job;
  }

  void expect_a_steady_step(const ComputeOptions& options) const;
};

void Steps::expect_a_steady_step(const ComputeOptions& options) const {
  configure(kGpu, options);
  const Config job = config();
  const Model model(ModelCard::from_config(job), kGpu);
  TrainStep step(job, model, *build_dataset(job["train_dataset"]), {});
  step.initialize(RandomKey(1));
  const Tensor images = cast(sigmoid(random_tensor({2, 3, 32, 32}, 1)) * 255, DType::UInt8);
  const std::vector<Batch> batches(step.streams().size(), {images, argmax(random_tensor({2, 6, 32, 32}, 2)), images});
  int64_t next = 10;
  for (int i = 0; i < Replay::kRunsToSettle; ++i) step.run(batches, next++, RandomKey(0));
  const stand_in::Counters warm = counters();
  for (int i = 0; i < 2; ++i) step.run(batches, next++, RandomKey(0));
  EXPECT_EQ(counters().graph_launches - warm.graph_launches, options.path == GpuPath::Graphs ? 2 : 0);
  EXPECT_EQ(counters().launches == warm.launches, options.path == GpuPath::Graphs);
  EXPECT_EQ(counters().synchronizations, warm.synchronizations);
  EXPECT_EQ(counters().allocations, warm.allocations);
  EXPECT_LT(counters().uploaded_bytes - warm.uploaded_bytes, 2 * batches.size() * images.count() * sizeof(float))
      << "pixels travel as bytes";

  const Tensor weight = model.network->parameters().at("head.conv.weight");
  const Tensor before = weight.detach().clone();
  std::vector<Batch> mislabeled = batches;
  mislabeled[0].labels = full({2, 32, 32}, 77, Device::cpu(), DType::Int32);
  step.run(mislabeled, next, RandomKey(0));
  step.run(batches, next + 1, RandomKey(0));
  EXPECT_EQ(step.guard().first_bad_step(), next);
  EXPECT_EQ(weight.to_vector(), before.to_vector());
}

TEST_P(Steps, NeitherWaitNorAllocateAndStopUpdatingAtABadLoss) {
  expect_a_steady_step({GetParam().precision});
  expect_a_steady_step(tuned(GetParam().precision));
}

// The rate falls at each step, and the heads have dropout.
TEST_P(Steps, TwentyReplayedEqualTwentyEagerWithEvaluationsAndAResumeBetween) {
  const auto train_on = [&](GpuPath path, const TrainOptions& options) {
    configure(kGpu, tuned(GetParam().precision, path));
    RunFlags flags = RunFlags::of(options, {});
    flags.complete(config());
    EXPECT_THAT(log_of([&] { run_training(config(), options, flags, {kGpu}); }),
                testing::Not(HasSubstr("without a CUDA graph")));
  };
  train_on(GpuPath::Eager, {.save_dir = dir / "eager"});
  EXPECT_EQ(counters().graph_launches, 0);
  train_on(GpuPath::Graphs, {.save_dir = dir / "replayed", .save_interval = 12, .do_eval = true});
  // An ordinary step and a warm-up start each phase, and follow an evaluation or a resume.
  const int replayed = 20 - 2 * GetParam().phases - 2;
  EXPECT_EQ(counters().graph_launches, replayed);
  train_on(GpuPath::Graphs, {.save_dir = dir / "resumed", .resume_model = dir / "replayed/iter_12"});
  EXPECT_EQ(counters().graph_launches, replayed + 8 - 2);
  for (const std::string run : {"replayed", "resumed"})
    EXPECT_TRUE(same_bytes(run + "/iter_20/model.safetensors", "eager/iter_20/model.safetensors")) << run;
}

const auto name_of_step = [](const auto& step) { return step.param.name; };

INSTANTIATE_TEST_SUITE_P(
    StandIn, Steps,
    testing::Values(StepCase{"bf16", Precision::Bf16, "job.yml"},
                    StepCase{"adversarial", Precision::Bf16, "adversarial.yml", {{"semi_supervised.semi_start=5"}}, 2}),
    name_of_step);

INSTANTIATE_TEST_SUITE_P(
    Long, Steps,
    testing::Values(
        StepCase{"tf32_adamw_ohem",
                 Precision::Tf32,
                 "job.yml",
                 {{"optimizer={type: AdamW}"}, {"loss.types=[{type: OhemCrossEntropyLoss, min_kept: 100}]"}}},
        StepCase{"distilled", Precision::Bf16, "distilled.yml"},
        StepCase{"thawed", Precision::Bf16, "job.yml", {{"freeze={parts: backbone, iters: 5}"}}, 2},
        StepCase{"weak_to_strong", Precision::Bf16, "weak_to_strong.yml", {{"semi_supervised.semi_start=5"}}, 2}),
    name_of_step);

}  // namespace
}  // namespace dyseg::test

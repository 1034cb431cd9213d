// The semi-supervised methods, a step at a time. Most of these are mistakes that hand-written loops make.
#include <cmath>

#include <dyseg/data/datasets/demo_scenes.h>
#include <dyseg/engine/train/train_log.h>
#include <dyseg/framework/graph/op_scopes.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

using testing::Each;
using testing::Not;

class MethodTest : public testing::Test {
 protected:
  /// A thin model, its step and its data, with `block` as the semi_supervised block's options.
  struct Job {
    Job(const TempDir& dir, const std::string& block)
        : config(dir.write("job.yml", fmt::format(R"(
_base_: {}
batch_size: 2
iters: 8
model: {{pp_out_channels: 4, backbone: {{output_stride: 32, base_channels: 2}}}}
train_dataset:
  dataset_root: {}
  transforms: [{{type: RandomPaddingCrop, crop_size: 32}}, {{type: RandomDistort}}, {{type: Normalize}}]
semi_supervised: {{unlabeled_dataset: {{train_path: val.txt}}, {}}}
)",
                                                  source_path("configs/demo.yml"), dir.path(), block))),
          data(config, {kTrainSet, kUnlabeledSet}, false),
          model(ModelCard::from_config(config), Device::cpu()),
          step(config, model, *data[kTrainSet].dataset, {}),
          streams(open_streams(step, data, 2, RandomKey(1))) {
      step.initialize(RandomKey(1));
      for (const Batches& stream : streams) batches.push_back(stream.at(0));
    }

    /// The figures, and the whole loss as "loss".
    std::map<std::string, float> run(int64_t number = 7) {
      const StepResult result = step.run(batches, number, RandomKey(1));
      std::map<std::string, float> figures{{"loss", result.loss.item()}};
      for (const auto& [name, figure] : result.figures) figures[name] = figure.item();
      return figures;
    }

    /// What the convolution `layer` is given during a step.
    std::vector<Tensor> inputs_of(const std::string& layer) {
      std::vector<Tensor> inputs;
      const OpObserver observer([&](const Op& op, const Tensor& /*output*/) {
        if (Context::current().describe() == "conv2d (" + layer + ")") inputs.push_back(op.inputs()[0].detach());
      });
      run();
      return inputs;
    }

    std::vector<float> values_of(size_t network, const std::string& name) const {
      return step.networks()[network]->state().at(name).to_vector();
    }

    Config config;
    DataCheck data;
    Model model;
    TrainStep step;
    std::vector<Batches> streams;
    std::vector<Batch> batches;
  };

  MethodTest() { write_demo_dataset(dir.path(), 4, 2); }
  Job adversarial(const std::string& options = "") const {
    return {dir, "type: Adversarial, discriminator_channels: 2, " + options};
  }
  Job weak_to_strong(const std::string& options = "") const { return {dir, "type: WeakToStrong, " + options}; }

  TempDir dir;
};

TEST_F(MethodTest, EachTermHasItsWeightAndItsStartAndNoneStops) {
  Job job = adversarial("mask_T: 0, semi_start_adv: 1");
  auto f = job.run(0);
  EXPECT_FLOAT_EQ(f["loss"], f["loss_seg"] + 0.01F * f["loss_adv"]);
  f = job.run(1);
  EXPECT_FALSE(f.contains("loss_semi")) << "self-training waits for a quarter of the 8 iterations";
  EXPECT_FLOAT_EQ(f["loss"], f["loss_seg"] + 0.01F * f["loss_adv"] + 0.001F * f.at("loss_semi_adv"));
  f = job.run(2);
  EXPECT_FLOAT_EQ(f["loss"],
                  f["loss_seg"] + 0.01F * f["loss_adv"] + 0.001F * f.at("loss_semi_adv") + 0.1F * f.at("loss_semi"));
}

TEST_F(MethodTest, SelfTrainingTakesThePixelsThatTheDiscriminatorTrusts) {
  auto f = adversarial("mask_T: 0").run();
  EXPECT_EQ(f["accepted"], 1);
  EXPECT_GT(f["loss_semi"], 0);
  f = adversarial("mask_T: 1").run();
  EXPECT_EQ(f["accepted"], 0);
  EXPECT_FLOAT_EQ(f["loss"], f["loss_seg"] + 0.01F * f["loss_adv"]);
}

TEST_F(MethodTest, TheDiscriminatorSeesProbabilitiesAndTheSegmenterRunsOnceABatch) {
  const std::vector<Tensor> maps = adversarial().inputs_of("discriminator.conv1");
  ASSERT_EQ(maps.size(), 5);
  for (size_t i = 0; i < 4; ++i) EXPECT_THAT(sum(maps[i], {1}).to_vector(), Each(testing::FloatNear(1, 1e-5F)));
  EXPECT_THAT(maps[4].to_vector(), Each(testing::AnyOf(0, 1)));
  EXPECT_EQ(adversarial().inputs_of("head.conv").size(), 2);
}

TEST_F(MethodTest, PredictedAndRealMapsWeighHalfEachWithoutIgnoredPixels) {
  const auto with_undecided_discriminator = [&](bool ignores_all) {
    Job job = adversarial();
    job.step.networks()[1]->load({{"discriminator.classifier.weight", zeros({1, 16, 4, 4}, Device::cpu())}},
                                 Device::cpu());
    if (ignores_all)
      job.batches[0].labels = job.batches[2].labels = full({2, 32, 32}, 255, Device::cpu(), DType::Int32);
    return job.run();
  };
  auto f = with_undecided_discriminator(false);
  for (const char* term : {"loss_d", "loss_adv", "loss_semi_adv"}) EXPECT_NEAR(f.at(term), std::log(2), 1e-5) << term;
  f = with_undecided_discriminator(true);
  EXPECT_NEAR(f["loss_d"], std::log(2) / 2, 1e-5);
  EXPECT_EQ(f.at("loss_adv"), 0);
}

TEST_F(MethodTest, EachNetworkLearnsFromItsOwnLossAtItsOwnRate) {
  const auto after_a_step = [&](const std::string& options) {
    Job job = adversarial(options);
    job.run(0);
    return std::pair(job.values_of(0, "head.conv.weight"), job.values_of(1, "discriminator.conv1.weight"));
  };
  const auto usual = after_a_step("");
  const auto pushed = after_a_step("lambda_adv: 100, lambda_semi_adv: 100");
  EXPECT_NE(pushed.first, usual.first);
  EXPECT_EQ(pushed.second, usual.second);
  const auto hasty = after_a_step("lr_scheduler: {learning_rate: 0.1}");
  EXPECT_EQ(hasty.first, usual.first);
  EXPECT_NE(hasty.second, usual.second);
}

TEST_F(MethodTest, TheStreamsAreEndlessAndKeepToTheirOwnFiles) {
  const Job job = adversarial();
  int same_as_labeled = 0;
  for (int step = 0; step < 20; ++step) {
    EXPECT_THAT(job.streams[0].files_at(step), Each(HasSubstr("images/train_")));
    EXPECT_THAT(job.streams[1].files_at(step), Each(HasSubstr("images/val_")));
    EXPECT_THAT(job.streams[2].files_at(step), Each(HasSubstr("images/train_")));
    same_as_labeled += job.streams[2].files_at(step) == job.streams[0].files_at(step) ? 1 : 0;
  }
  EXPECT_LT(same_as_labeled, 8);
  dir.write("images/val_001.png", "");
  EXPECT_THAT(input_error([&] { job.streams[1].at(20); }), HasSubstr("val_001.png: the file is empty"));
}

TEST_F(MethodTest, TheWeakViewKeepsItsColoursAndTheStrongOneItsPlace) {
  const Job job = weak_to_strong(
      "strong_transforms: [{type: RandomDistort, brightness_prob: 1, brightness_range: 0.2, "
      "contrast_prob: 0, saturation_prob: 0, hue_prob: 0}]");
  const Batch& batch = job.batches[1];
  const Tensor weak = cast(batch.images, DType::Float32);
  const double change = relative_error(cast(batch.strong_images, DType::Float32), weak);
  EXPECT_THAT(change, AllOf(testing::Gt(0), testing::Lt(0.21)));
  EXPECT_THAT(input_error([&] { weak_to_strong("strong_transforms: [{type: RandomHorizontalFlip}]"); }),
              HasSubstr("leave pixels in place"));
}

TEST_F(MethodTest, ConfidentPixelsOfTheWeakViewLabelTheMixedStrongOne) {
  Job job = weak_to_strong("threshold: 0, cutmix_prob: 1, lambda_semi: 3");
  // The first image is all padding, so its only labels come with a patch of the second.
  std::vector<int32_t> padding(2 * 32 * 32, 0);
  std::fill_n(padding.begin(), 32 * 32, 255);
  job.batches[1].labels = from_vector<int32_t>({2, 32, 32}, padding);
  job.batches[1].strong_images =
      concat({zeros({1, 3, 32, 32}, Device::cpu()), full({1, 3, 32, 32}, 255, Device::cpu())}, 0);
  std::vector<Tensor> mixed;
  const OpObserver observer([&](const Op& op, const Tensor& output) {
    if (std::string_view(op.name()) == "cut_mix") mixed.push_back(output);
  });
  auto f = job.run();
  EXPECT_EQ(f["accepted"], 1);
  EXPECT_FLOAT_EQ(f["loss"], f["loss_seg"] + 3 * f["loss_semi"]);
  ASSERT_EQ(mixed.size(), 2);
  if (mixed[0].rank() == 3) std::swap(mixed[0], mixed[1]);
  const auto of_second_image = compare(mean(mixed[0], {1}), Comparison::Greater, 0).to_vector<uint8_t>();
  EXPECT_EQ(compare(mixed[1], Comparison::NotEqual, 255).to_vector<uint8_t>(), of_second_image);
  EXPECT_THAT(std::span(of_second_image).first(32 * 32), testing::Contains(1));
}

TEST_F(MethodTest, WithoutConfidenceTheUnlabeledImagesAddNothing) {
  Job job = weak_to_strong("threshold: 1");
  auto f = job.run();
  EXPECT_EQ(f["accepted"], 0);
  EXPECT_EQ(f["loss"], f["loss_seg"]);
  EXPECT_TRUE(job.model.network->training());
}

TEST_F(MethodTest, TheTeacherAveragesTheStudentAndGivesTheLabels) {
  Job job = weak_to_strong("teacher_decay: 0.6, threshold: 0.9");
  Module& teacher = *job.step.method().average()->network;
  Tensor expected = zeros({6}, Device::cpu());
  int64_t step = 0;
  for (const float kept : {0.0F, 0.5F, 0.6F, 0.6F}) {
    job.run(step++);
    expected = expected * kept + job.model.network->state().at("head.conv.bias").detach() * (1 - kept);
    EXPECT_LT(relative_error(teacher.state().at("head.conv.bias"), expected), 1e-6) << step;
  }
  teacher.load({{"head.conv.weight", zeros(teacher.state().at("head.conv.weight").shape(), Device::cpu())}},
               Device::cpu());
  EXPECT_EQ(job.run()["accepted"], 0);
  teacher.load({{"head.conv.bias", from_vector<float>({6}, {1e9, 0, 0, 0, 0, 0})}}, Device::cpu());
  EXPECT_EQ(job.run()["accepted"], 1);
}

TEST_F(MethodTest, TwoViewsShareACropAndShareOutTheChannels) {
  Job job = weak_to_strong("strong_views: 2, channel_dropout: true, threshold: 0, lambda_seg: 0.5, lambda_semi: 0.5");
  EXPECT_EQ(job.batches[1].images.to_vector<uint8_t>(), job.batches[2].images.to_vector<uint8_t>());
  EXPECT_NE(job.batches[1].strong_images.to_vector<uint8_t>(), job.batches[2].strong_images.to_vector<uint8_t>());
  std::vector<Tensor> factors;  // Of the last stage.
  const OpObserver observer([&](const Op& op, const Tensor& /*output*/) {
    if (Context::current().describe() == "multiply" && op.inputs()[0].requires_grad() &&
        op.inputs()[1].shape() == Shape{2, 16, 1, 1})
      factors.push_back(op.inputs()[1]);
  });
  auto f = job.run();
  EXPECT_FLOAT_EQ(f["loss"], f["loss_seg"] / 2 + (f["loss_semi"] + f["loss_semi_2"]) / 4);
  ASSERT_EQ(factors.size(), 2);
  EXPECT_THAT((factors[0] + factors[1]).to_vector(), Each(2));
  EXPECT_EQ(std::ranges::count(factors[0].to_vector(), 1), 16) << "one of the two samples is spared";
  EXPECT_THAT(factors[0].to_vector(), AllOf(testing::Contains(0), testing::Contains(2)));
}

TEST_F(MethodTest, ASymptomIsNamedOnceWhenItLasts) {
  TrainLog log(dir.path(), {1000, 1, 1, adversarial().step.symptoms()}, 0);
  const auto logged = [&](int steps, float accepted, float discriminator_loss) {
    const auto number = [](float value) { return full({}, value, Device::cpu()); };
    for (int i = 0; i < steps; ++i)
      log.add_step({number(1), 0.1, {{"accepted", number(accepted)}, {"loss_d", number(discriminator_loss)}}}, 1, 0);
    return log_of([&] { log.report_steps(1); });
  };
  EXPECT_THAT(logged(60, 0, 0.5), AllOf(HasSubstr("accepted: 0.0000, loss_d: 0.5000"), Not(HasSubstr("WARN"))));
  EXPECT_THAT(logged(60, 0, 0.5), HasSubstr("Lower semi_supervised.mask_T"));
  EXPECT_THAT(logged(60, 0, 0.5), Not(HasSubstr("WARN")));
  EXPECT_THAT(logged(100, 1, 0.001F), AllOf(HasSubstr("Raise semi_supervised.mask_T"), HasSubstr("wins outright")));
  EXPECT_THAT(logged(100, 0.5, 0.5), Not(HasSubstr("WARN")));
}

}  // namespace
}  // namespace dyseg::test

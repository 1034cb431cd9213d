// Rates by name, clipping, accumulation and the moving average, each against the plain step.
#include <cmath>

#include <dyseg/engine/train/train_step.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

/// Plain gradient descent at a rate of 1, on a thin model without dropout.
struct Job {
  explicit Job(const std::vector<std::string>& changes)
      : config(dir.write("job.yml", R"(
iters: 10
batch_size: 2
model: {type: PPLiteSeg, cm_out_ch: 4, arm_out_chs: 4, seg_head_inter_chs: 4, backbone: {type: STDC1, base_channels: 2}}
loss: {types: [{type: CrossEntropyLoss}], coef: [1, 1, 1]}
optimizer: {type: SGD}
lr_scheduler: {type: PolynomialDecay, learning_rate: 1, end_lr: 1}
train_dataset: {type: Dataset, dataset_root: nowhere, num_classes: 3, transforms: []})"),
               overrides(changes)),
        model(ModelCard::from_config(config), Device::cpu()),
        step(config, model, DatasetFacts::of(config["train_dataset"]), Transforms(Value::list()), {}) {
    step.initialize(RandomKey(1));
  }

  static std::vector<Override> overrides(const std::vector<std::string>& changes) {
    std::vector<Override> all(changes.size());
    for (size_t i = 0; i < all.size(); ++i) all[i].assignment = changes[i];
    return all;
  }

  NamedTensors values() const {
    NamedTensors copies;
    for (const auto& [name, tensor] : model.network->state()) copies[name] = tensor.detach().clone();
    return copies;
  }

  /// What a step takes from each parameter.
  NamedTensors descent(const Tensor& images = random_tensor({2, 3, 64, 64}, 1), int64_t number = 0) {
    const NamedTensors before = values();
    loss = step.run({{images, argmax(images)}}, number, RandomKey(1)).loss.item();
    NamedTensors changes;
    for (const auto& [name, after] : model.network->parameters()) changes[name] = before.at(name) - after.detach();
    return changes;
  }

  TempDir dir;
  Config config;
  Model model;
  TrainStep step;
  float loss = 0;
};

using Changes = std::vector<std::string>;
constexpr const char* kInBackbone = "backbone.features.2.conv_list.0.conv.weight";
constexpr const char* kNorm = "backbone.features.2.conv_list.0.bn.weight";
constexpr const char* kInHead = "seg_heads.0.conv_out.weight";

float norm_of(const NamedTensors& tensors) {
  float total = 0;
  for (const auto& [name, tensor] : tensors) total += sum(tensor * tensor).item();
  return std::sqrt(total);
}

TEST(Recipe, PaddlesMobileNetKeepsDecayFromItsNorms) {
  const Changes model{"model={type: LRASPP, backbone: {type: MobileNetV3_large_x1_0}}", "loss.coef=[0]",
                      "optimizer.weight_decay=0.5"};
  const NamedTensors changes = Job(model).descent();
  EXPECT_THAT(changes.at("backbone.conv.bn.weight").to_vector(), testing::Each(0));
  EXPECT_THAT(changes.at("lraspp_head.conv_v._batch_norm.weight").to_vector(), testing::Each(0.5F));
}

TEST(Freezing, HoldsItsPartsAndTheirStatisticsUntilTheyThaw) {
  Job job({"freeze={parts: [backbone, seg_heads.1], iters: 2}", "optimizer.weight_decay=0.1"});
  const NamedTensors first = job.values();
  const auto is_frozen = [](const std::string& name) {
    return name.starts_with("backbone.") || name.starts_with("seg_heads.1.");
  };
  for (const int64_t step : {0, 1, 2}) {
    job.descent(random_tensor({2, 3, 64, 64}, step), step);
    const NamedTensors state = job.step.state();
    for (const auto& [name, now] : job.values()) {
      if (!name.ends_with(".weight") && !name.ends_with("._variance")) continue;
      EXPECT_EQ(now.to_vector() == first.at(name).to_vector(), step < 2 && is_frozen(name))
          << name << " after " << step;
      EXPECT_EQ(state.contains(name + ".steps"), name.ends_with(".weight") && (step == 2 || !is_frozen(name))) << name;
    }
  }
}

TEST(Freezing, RecordsNoGraphThroughFrozenPartsAndLeavesWhatTheModelHolds) {
  const auto graph_in_backbone = [](const Changes& changes, int64_t step) {
    Job job(changes);
    bool found = false;
    const OpObserver observer([&](const Op& /*op*/, const Tensor& output) {
      found |= output.requires_grad() && Context::current().describe().find("backbone") != std::string::npos;
    });
    job.descent(random_tensor({2, 3, 64, 64}, 1), 0);
    job.descent(random_tensor({2, 3, 64, 64}, 1), step);
    return found;
  };
  const std::string briefly = "freeze={parts: backbone, iters: 3}";
  EXPECT_FALSE(graph_in_backbone({"freeze=backbone"}, 9));
  EXPECT_TRUE(graph_in_backbone({briefly}, 3));
  EXPECT_FALSE(graph_in_backbone(
      {briefly, "loss.coef=[1]",
       "model={type: DINOv2, backbone: {type: DINOv2_small, head_channels: 4, blocks: 4, frozen: true}}"},
      3));
}

TEST(Freezing, NamesAPartThatIsNotThere) {
  const auto refusal = [](const std::string& parts) {
    return input_error([&] { const Job job({"freeze=" + parts}); });
  };
  EXPECT_THAT(refusal("backbon"),
              AllOf(HasSubstr("Did you mean 'backbone'?"), HasSubstr("backbone, ppseg_head, seg_heads")));
  EXPECT_THAT(refusal("[backbone.features.9]"), HasSubstr("backbone.features.0, backbone.features.1"));
  EXPECT_THAT(refusal("[backbone, ppseg_head, seg_heads]"), HasSubstr("nothing to train"));
  EXPECT_THAT(refusal("{parts: backbone, until: 3}"), HasSubstr("until"));
}

TEST(Recipe, ATensorTakesTheFirstEntryAndTheBackbonesFactors) {
  const NamedTensors plain = Job({}).descent();
  Job job({"optimizer.custom_cfg=[{name: bn, lr_mult: 0}, {name: weight, lr_mult: 3}]",
           "optimizer.backbone_lr_mult=0.5", "model.backbone.relative_lr=0.2"});
  const NamedTensors changed = job.descent();
  EXPECT_EQ(norm_of({{"", changed.at(kNorm)}}), 0);
  EXPECT_LT(relative_error(changed.at(kInHead), plain.at(kInHead) * 3), 1e-4);
  EXPECT_LT(relative_error(changed.at(kInBackbone), plain.at(kInBackbone) * 0.3F), 1e-4);
}

TEST(Recipe, DecayIsMultipliedToo) {
  const NamedTensors plain = Job({}).descent();
  Job job({"optimizer.weight_decay=0.1", "optimizer.custom_cfg=[{name: bn, weight_decay_mult: 4}]"});
  const Tensor head = job.values().at(kInHead);
  const NamedTensors changed = job.descent();
  EXPECT_LT(relative_error(changed.at(kNorm), plain.at(kNorm) + 0.4F), 1e-4);
  EXPECT_LT(relative_error(changed.at(kInHead), plain.at(kInHead) + head * 0.1F), 1e-4);
}

TEST(Recipe, GroupsResumeFromOneState) {
  const Changes grouped{"optimizer={type: Adam, custom_cfg: [{name: bn, lr_mult: 2}]}",
                        "lr_scheduler.learning_rate=0.01", "lr_scheduler.end_lr=0"};
  Job first(grouped);
  Job second(grouped);
  first.descent();
  second.model.network->load(first.values(), Device::cpu());
  second.step.load_state(first.step.state());
  const Tensor images = random_tensor({2, 3, 64, 64}, 2);
  const NamedTensors expected = first.descent(images, 1);
  for (const auto& [name, change] : second.descent(images, 1))
    EXPECT_EQ(change.to_vector(), expected.at(name).to_vector()) << name;
}

TEST(Recipe, ClipsByEachRule) {
  const NamedTensors plain = Job({}).descent();
  const auto clipped = [](const std::string& rule) {
    return Job({"optimizer.grad_clip_cfg={name: " + rule + "}"}).descent();
  };
  EXPECT_LT(relative_error(clipped("ClipGradByGlobalNorm, clip_norm: 10").at(kInBackbone),
                           plain.at(kInBackbone) * (10 / norm_of(plain))),
            1e-4);
  EXPECT_EQ(norm_of(clipped("ClipGradByGlobalNorm, clip_norm: 1e9")), norm_of(plain));
  for (const auto& [name, change] : clipped("ClipGradByNorm, clip_norm: 0.1"))
    EXPECT_NEAR(norm_of({{name, change}}), std::min(norm_of({{name, plain.at(name)}}), 0.1F), 1e-5) << name;
  const auto limited = clipped("ClipGradByValue, max: 0.02, min: -0.01").at(kInBackbone).to_vector();
  const auto free = plain.at(kInBackbone).to_vector();
  for (size_t i = 0; i < free.size(); ++i) EXPECT_NEAR(limited[i], std::clamp(free[i], -0.01F, 0.02F), 1e-6);
}

TEST(Recipe, MistakesAreNamed) {
  EXPECT_THAT(input_error([] { Job({"optimizer.custom_cfg=[{name: head, lr_multi: 10}]"}); }),
              HasSubstr("Did you mean 'lr_mult'"));
  EXPECT_THAT(input_error([] { Job({"optimizer.grad_clip_cfg={name: Clip, clip_norm: 1}"}); }),
              HasSubstr("ClipGradByGlobalNorm"));
  EXPECT_THAT(log_of([] { Job({"optimizer.custom_cfg=[{name: pos_embed}]"}).step.log_remarks(); }),
              HasSubstr("has 'pos_embed' in its name"));
}

TEST(Recipe, AnAccumulatedStepIsTheMeanOfItsBatches) {
  const Tensor a = random_tensor({2, 3, 64, 64}, 1);
  const Tensor b = random_tensor({2, 3, 64, 64}, 2);
  Job on_a({});
  Job on_b({});
  Job on_both({"accumulate_steps=2"});
  const NamedTensors first = on_a.descent(a);
  const NamedTensors second = on_b.descent(b);
  const NamedTensors both = on_both.descent(concat({a, b}, 0));
  for (const char* name : {kInBackbone, kNorm, kInHead})
    EXPECT_LT(relative_error(both.at(name), (first.at(name) + second.at(name)) / 2), 1e-4) << name;
  EXPECT_FLOAT_EQ(on_both.loss, (on_a.loss + on_b.loss) / 2);
}

TEST(Recipe, TheAverageStartsAsAPlainMeanAndThenDecays) {
  Job job({"use_ema=true", "lr_scheduler={type: PolynomialDecay, learning_rate: 0.01, end_lr: 0.01}"});
  const Tensor images = random_tensor({2, 3, 64, 64}, 1);
  const std::string statistic = "seg_heads.0.conv._batch_norm._mean";
  const auto averaged = [&](const std::string& name) { return job.step.method().average()->network->state().at(name); };
  NamedTensors total = job.values();
  for (int64_t step = 0; step < 3; ++step) {
    job.descent(images, step);
    for (const auto& [name, value] : job.values()) accumulate(total.at(name), value);
  }
  EXPECT_LT(relative_error(averaged(kInHead), total.at(kInHead) / 4), 1e-6);
  EXPECT_LT(relative_error(averaged(statistic), total.at(statistic) / 4), 1e-6);
  job.descent(images, 5000);
  EXPECT_LT(relative_error(averaged(statistic), total.at(statistic) / 4 * 0.999F + job.values().at(statistic) * 0.001F),
            1e-6);
}

}  // namespace
}  // namespace dyseg::test

#include <dyseg/data/datasets/folders.h>
#include <dyseg/engine/weights/model_file.h>
#include <dyseg/framework/registry.h>
#include <dyseg/ops/optim/schedule.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

TEST(Config, BasesMergeMappingsAndReplaceLists) {
  const TempDir dir;
  dir.write("base/first.yml", "iters: 1\nloss: {coef: [1, 2], types: [a]}\noptimizer: {type: sgd, momentum: 0.9}");
  dir.write("base/second.yml", "iters: 2\nbatch_size: 2");
  const Config config(dir.write("job.yml",
                                "\xef\xbb\xbf_base_: [base/first.yml, base/second.yml]\r\nloss: {coef: "
                                "[3]}\r\noptimizer: {_inherited_: False, type: AdamW}\r\n"));
  EXPECT_EQ(config.count("iters"), 1);
  EXPECT_EQ(config.count("batch_size"), 2);
  EXPECT_EQ(config["loss"].to_json(), R"({"coef": [3], "types": ["a"]})");
  EXPECT_EQ(config["optimizer"].to_json(), R"({"type": "AdamW"})");
}

TEST(Config, AnchorsAndMergeKeys) {
  EXPECT_EQ(yaml("a: &x {p: 1, q: 2}\nb: {<<: *x, q: 3}\nc: *x")["b"].to_json(), R"({"q": 3, "p": 1})");
}

TEST(Config, OverridesAreYamlAndReachIntoLists) {
  const TempDir dir;
  const Config config(dir.write("job.yml", "model: {a: x, b: y}\nloss: {coef: [1, 2]}"),
                      {{"model.a=None"},
                       {"model.b=null"},
                       {"model.c=[1e-5, a=b]"},
                       {"loss.coef.1=0.5"},
                       {"test_config.is_slide=true"}});
  EXPECT_EQ(config["model"].to_json(), R"({"a": null, "b": null, "c": [1e-5, "a=b"]})");
  EXPECT_EQ(config["loss"].to_json(), R"({"coef": [1, 0.5]})");
  EXPECT_TRUE(config["test_config"]["is_slide"].as_boolean());
  const auto refusal = [&](const std::string& assignment) {
    return input_error([&] { Config(dir / "job.yml", {{assignment}}); });
  };
  EXPECT_THAT(refusal("modle.a=1"), HasSubstr("Did you mean 'model'?"));
  EXPECT_THAT(refusal("loss.coef.2=1"), HasSubstr("list of 2"));
  EXPECT_THAT(refusal("model.a"), HasSubstr("key=value"));
}

TEST(Config, OverridesTakePythonsTuples) {
  const TempDir dir;
  const Config config(
      dir.write("job.yml", "model: {}"),
      {{"model.a=0.75,1.0"}, {"model.b=(512, 256)"}, {"model.c=1,"}, {"model.d='x','y'"}, {"model.e=my,folder"}});
  EXPECT_EQ(config["model"].to_json(),
            R"({"a": [0.75, 1.0], "b": [512, 256], "c": [1], "d": ["x", "y"], "e": "my,folder"})");
}

TEST(Config, AMappingHasALimitOfKeys) {
  std::string text;
  for (int i = 0; i < 8192; ++i) text += fmt::format("k{}: 1\n", i);
  EXPECT_THAT(input_error([&] { yaml(text + "last: 1"); }), HasSubstr("8193 keys; the limit is 8192"));
}

TEST(Config, FaultsGiveFileAndLine) {
  const TempDir dir;
  const auto refusal = [&](const std::string& text) {
    return input_error([&] { Config(dir.write("job.yml", text)).count("iters"); });
  };
  EXPECT_THAT(refusal("iters: 1\niters: 1"), HasSubstr("nothing was thrown"));
  EXPECT_THAT(refusal("iters: 1\niters: 2"), HasSubstr("job.yml:2: 'iters' is already set"));
  EXPECT_THAT(refusal("model: {}\niters: many"), HasSubstr("job.yml:2: iters: expected a whole number, found 'many'"));
  EXPECT_THAT(refusal("model: [1\n"), HasSubstr("not valid YAML"));
  EXPECT_THAT(refusal("_base_: job.yml"), HasSubstr("its own base"));
  EXPECT_THAT(refusal("_base_: gone.yml"), HasSubstr("gone.yml' does not exist"));
  EXPECT_THAT(refusal("model:\n\u00a0\u00a0type: a"), HasSubstr("job.yml:2: the line holds a no-break"));
  EXPECT_THAT(refusal("iters:\u00a05"), HasSubstr("job.yml:1: the line holds a no-break"));
  EXPECT_THAT(refusal("model: {}\niters\uff1a5"), HasSubstr("job.yml:2: the line holds a full-width colon"));
  EXPECT_THAT(refusal("model:\n\ttype: a"), HasSubstr("job.yml:2: the indentation holds a tab"));
  EXPECT_THAT(refusal("model: &a [*a]"), HasSubstr("alias"));
  EXPECT_THAT(refusal("model: {}"), HasSubstr("needs 'iters'"));
  EXPECT_THAT(refusal(""), HasSubstr("expected a mapping"));
  for (const char* key : {"batchsize", "batch_sizes", "batch-size", "bacth_size", "Batch_Size", "atch_size"}) {
    EXPECT_THAT(input_error([&] { Config(dir.write("job.yml", fmt::format("iters: 1\n{}: 2", key))); }),
                AllOf(HasSubstr(fmt::format("job.yml:2: {}", key)), HasSubstr("Did you mean 'batch_size'?")));
  }
  EXPECT_THAT(log_of([&] { Config(dir.write("job.yml", "iters: 1\nexport: 2")); }),
              AllOf(HasSubstr("[WARNING]"), HasSubstr("job.yml:2: export")));
}

TEST(Config, SpellingsOfPaddleSegAndOfYaml) {
  const TempDir dir;
  const auto rate = [&](const std::string& text, int64_t step) {
    return build<Schedule>(Config(dir.write("job.yml", text))["lr_scheduler"], yaml("iters: 10"))->rate(step);
  };
  EXPECT_DOUBLE_EQ(rate("lr_scheduler: {type: PolynomialDecay, learning_rate: '1e-5', power: \"1\", cycle: False}", 5),
                   5e-6);
  EXPECT_DOUBLE_EQ(rate("learning_rate: {value: 1e-5, decay: {type: poly, power: 1}}", 5), 5e-6);
  EXPECT_DOUBLE_EQ(rate("learning_rate: {value: [3, 2], decay: {type: piecewise, boundaries: [4]}}", 5), 2);
  EXPECT_DOUBLE_EQ(rate("learning_rate: 0.5", 9), 0.5);
}

// The form of PaddleSeg's four PSPNet configs: a data set's base file, and a model file for each backbone.
TEST(Config, PaddleSegsPspNetConfigsLoad) {
  const TempDir dir;
  for (const auto& [type, classes] : {std::pair{"Cityscapes", 19}, {"PascalVOC", 21}}) {
    dir.write("_base_/data.yml", fmt::format(R"(
batch_size: 2
iters: 80000
train_dataset:
  type: {0}
  dataset_root: data/absent
  transforms:
    - {{type: ResizeStepScaling, min_scale_factor: 0.5, max_scale_factor: 2.0, scale_step_size: 0.25}}
    - {{type: RandomPaddingCrop, crop_size: [1024, 512]}}
    - type: Normalize
  mode: train
val_dataset: {{type: {0}, dataset_root: data/absent, mode: val, transforms: [{{type: Padding, target_size: [512, 512]}}, type: Normalize]}}
)",
                                             type));
    for (const std::string backbone : {"ResNet50_vd", "ResNet101_vd"}) {
      const Config config(dir.write(
          "pspnet/job.yml",
          "_base_: '../_base_/data.yml'\nmodel: {type: PSPNet, enable_auxiliary_loss: True, align_corners: False, "
          "pretrained: null, backbone: {output_stride: 8, pretrained: https://example.com/a.tar.gz, type: " +
              backbone + "}}"));
      EXPECT_EQ(Model(ModelCard::from_config(config), Device::meta()).network->num_classes(), classes);
    }
  }
}

TEST(Config, APathIsFoundBesideTheFileThatNamesIt) {
  const TempDir dir;
  dir.write("base/weights", "");
  dir.write("base/base.yml", "model: {pretrained: weights}");
  EXPECT_EQ(resolve_path(Config(dir.write("job.yml", "_base_: base/base.yml"))["model"]["pretrained"]),
            dir / "base/weights");
}

TEST(ModelCard, ComesFromShippedConfigsWithoutTheirData) {
  for (const char* name : {"pspnet_resnet50_vd", "camvid_small", "demo"}) {
    const ModelCard card = ModelCard::from_config(Config(source_path(fmt::format("configs/{}.yml", name))));
    EXPECT_EQ(card.model["num_classes"].as_integer(), std::ssize(card.class_names));
    EXPECT_EQ(ModelCard::from_metadata(card.to_metadata(), "file").to_metadata(), card.to_metadata());
  }
}

TEST(ModelCard, WithoutAValidationSetKeepsTheTrainingSetsFixedTransforms) {
  const ModelCard card = ModelCard::from_config(Config(source_path("configs/demo.yml"), {{"val_dataset=null"}}));
  EXPECT_EQ(card.transforms.to_json(), R"([{"type": "Normalize"}])");
}

TEST(ModelCard, Refusals) {
  const std::string demo = source_path("configs/demo.yml");
  for (const char* assignment : {"model.num_classes=2", "val_dataset.num_classes=2", "model.backbone.in_channels=2"}) {
    EXPECT_THAT(input_error([&] {
                  ModelCard::from_config(Config(demo, {{assignment}, {"val_dataset.dataset_root=none"}}));
                }),
                HasSubstr("2 here, but"));
  }
  Metadata metadata = ModelCard::from_config(Config(demo)).to_metadata();
  metadata["format_version"] = "4";
  EXPECT_THAT(input_error([&] { ModelCard::from_metadata(metadata, "file"); }), HasSubstr("format version is 4"));
  EXPECT_THAT(input_error([&] { ModelCard::from_metadata({}, "file"); }), HasSubstr("Give --config"));
}

}  // namespace
}  // namespace dyseg::test

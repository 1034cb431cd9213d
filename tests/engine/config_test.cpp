#include <dyseg/data/paths.h>
#include <dyseg/engine/model_card.h>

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

TEST(Config, FaultsGiveFileAndLine) {
  const TempDir dir;
  const auto refusal = [&](const std::string& text) {
    return input_error([&] { Config(dir.write("job.yml", text)).count("iters"); });
  };
  EXPECT_THAT(refusal("iters: 1\niters: 2"), HasSubstr("job.yml:2: 'iters' is already set"));
  EXPECT_THAT(refusal("model: {}\niters: many"), HasSubstr("job.yml:2: iters: expected a whole number, found 'many'"));
  EXPECT_THAT(refusal("model: [1\n"), HasSubstr("not valid YAML"));
  EXPECT_THAT(refusal("_base_: job.yml"), HasSubstr("its own base"));
  EXPECT_THAT(refusal("_base_: gone.yml"), HasSubstr("gone.yml' does not exist"));
  EXPECT_THAT(refusal("model:\n\u00a0\u00a0type: a"), HasSubstr("job.yml:2: the indentation holds a no-break"));
  EXPECT_THAT(refusal("model: &a [*a]"), HasSubstr("alias"));
  EXPECT_THAT(refusal("model: {}"), HasSubstr("needs 'iters'"));
  EXPECT_THAT(refusal(""), HasSubstr("expected a mapping"));
  EXPECT_THAT(
      log_of([&] { Config(dir.write("job.yml", "iters: 1\nbatchsize: 2")); }),
      AllOf(HasSubstr("[WARNING]"), HasSubstr("job.yml:2: batchsize"), HasSubstr("Did you mean 'batch_size'?")));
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
  metadata["format_version"] = "2";
  EXPECT_THAT(input_error([&] { ModelCard::from_metadata(metadata, "file"); }), HasSubstr("format version is 2"));
  EXPECT_THAT(input_error([&] { ModelCard::from_metadata({}, "file"); }), HasSubstr("Give --config"));
}

}  // namespace
}  // namespace dyseg::test

#include <nlohmann/json.hpp>

#include <dyseg/data/datasets/text_file.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/weights/weight_files.h>

#include "tools/program.h"

namespace dyseg::test {
namespace {

using nlohmann::json;
using testing::ContainsRegex;
using Train = ProgramTest;

/// Without the fields that measure the machine.
std::vector<json> records_of(const std::string& path) {
  std::vector<json> records;
  for (const TextLine& line : read_lines(path)) {
    json& record = records.emplace_back(json::parse(line.text));
    for (const char* key : {"batch_cost", "reader_cost", "peak_tensor_bytes", "resident_bytes"}) record.erase(key);
  }
  return records;
}

TEST_F(Train, LogsAsPaddleSegAndKeepsTheBestAndTheLastCheckpoints) {
  const std::string log =
      succeed("train --config job.yml --do-eval --save_interval 2 --log-iters=3 --keep_checkpoint_max 2");
  EXPECT_THAT(
      log, ContainsRegex(R"([0-9-]{10} [0-9:]{8} \[INFO\])"
                         "\t"
                         R"(\[TRAIN\] epoch: 2, iter: 3/6, loss: [0-9.]+, lr: 0\.013888, )"
                         R"(batch_cost: [0-9.]+, reader_cost: [0-9.]+, ips: [0-9.]+ samples/sec \| ETA 00:[0-9:]{5})"));
  EXPECT_THAT(log,
              AllOf(HasSubstr("[EVAL] #Images: 2 mIoU: "), HasSubstr("[EVAL] The model with the best validation mIoU"),
                    HasSubstr("Device: "), testing::Not(HasSubstr("\r"))));
  EXPECT_FALSE(exists("output/iter_2"));
  EXPECT_TRUE(exists("output/iter_4/model.safetensors") && exists("output/iter_6/train_state.safetensors"));

  double best = 0;
  for (const json& record : records_of(dir / "output/metrics.jsonl")) best = std::max(best, record.value("miou", 0.0));
  EXPECT_THAT(succeed("val --config job.yml --json scores.json"),
              AllOf(HasSubstr("best_model"), ContainsRegex("\n  sign +")));
  const json scores = json::parse(read_file(dir / "scores.json"));
  EXPECT_EQ(scores["miou"], best);
  EXPECT_EQ(scores["class_iou"].size(), 6);
}

TEST_F(Train, AResumedRunEndsWithTheSameBits) {
  for (const std::string optimizer : {"sgd", "AdamW"}) {
    const auto train = [&](const std::string& flags) {
      succeed(
          fmt::format("train --config job.yml --overwrite --deterministic --do_eval --save_interval 3 --log_iters 1 {} "
                      "--opts 'optimizer={{type: {}}}'",
                      flags, optimizer));
    };
    train("--save_dir whole --seed 5 --num_workers 1");
    const auto records = records_of(dir / "whole/metrics.jsonl");
    for (const int workers : {0, 3}) {
      train(fmt::format("--save_dir resumed --resume_model whole/iter_3 --num_workers {}", workers));
      EXPECT_TRUE(same_bytes("whole/iter_6/model.safetensors", "resumed/iter_6/model.safetensors"));
      EXPECT_TRUE(same_bytes("whole/iter_6/train_state.safetensors", "resumed/iter_6/train_state.safetensors"));
    }
    train("--save_dir whole --resume_model whole/iter_3/");
    EXPECT_EQ(records_of(dir / "whole/metrics.jsonl"), records);
    train("--save_dir resumed --seed 6");
    EXPECT_FALSE(same_bytes("whole/iter_6/model.safetensors", "resumed/iter_6/model.safetensors"));
  }
}

TEST_F(Train, BatchSizeOneIsNotedOnce) {
  const std::string log = succeed("train --config job.yml --batch_size 1");
  EXPECT_THAT(log, HasSubstr("stages.0.1._batch_norm) sees one value per channel"));
  EXPECT_EQ(log.find("sees one value"), log.rfind("sees one value"));
}

TEST_F(Train, PretrainedWeightsMayDifferInTheClassifierOnly) {
  succeed("train --config job.yml --iters 1 --save_dir first");
  const std::string train =
      "train --config job.yml --overwrite --iters 1 --learning_rate 0 --seed 9 --opts lr_scheduler.end_lr=0 ";
  const std::string seven_classes = " train_dataset.num_classes=7 val_dataset.num_classes=7 loss.types.0.weight=null";
  EXPECT_THAT(succeed(train + "model.pretrained=first/iter_1" + seven_classes),
              AllOf(HasSubstr("There are 151/155 variables loaded into PSPNet."), HasSubstr("head.conv.weight")));
  const auto stem = [&](const std::string& run) {
    return read_weights(dir / (run + "/iter_1/model.safetensors"))
        .tensors.at("backbone.conv1_1._conv.weight")
        .to_vector();
  };
  EXPECT_EQ(stem("first"), stem("output"));
  EXPECT_THAT(succeed(train + "model.backbone.pretrained=first/iter_1"),
              HasSubstr("115/115 variables loaded into ResNet18_vd"));
  EXPECT_THAT(expect_exit(2, train + "model.pretrained=first/iter_1 model.pp_out_channels=8"),
              HasSubstr("is [16] but must be [8]"));
  EXPECT_THAT(expect_exit(2, "eval --config job.yml --model_path first --opts" + seven_classes),
              HasSubstr("is [6] but must be [7]"));
}

TEST_F(Train, ClassWeightsComeFromTheDataOrGoByName) {
  const auto train = [&](const std::string& name, const std::string& weight) {
    return succeed(
        fmt::format("train --config job.yml --deterministic --iters 1 --save_dir {} --opts 'loss.types.0.weight={}'",
                    name, weight));
  };
  const std::string log = train("auto", "auto");
  const size_t list = log.find('[', log.find("weight: auto stands for"));
  train("pasted", log.substr(list, log.find('\n', list) - list));
  train("named", "{sign: 4}");
  train("listed", "[1, 1, 1, 1, 1, 4]");
  EXPECT_TRUE(same_bytes("auto/iter_1/model.safetensors", "pasted/iter_1/model.safetensors"));
  EXPECT_TRUE(same_bytes("named/iter_1/model.safetensors", "listed/iter_1/model.safetensors"));
  EXPECT_FALSE(same_bytes("auto/iter_1/model.safetensors", "listed/iter_1/model.safetensors"));
  EXPECT_THAT(expect_exit(2, "train --config job.yml --opts 'loss.types.0.weight={sgin: 4}'"),
              HasSubstr("Did you mean 'sign'?"));
}

TEST_F(Train, ARunThatThawsMidwayResumesExactlyFromEitherSide) {
  const std::string train = "train --config job.yml --device cpu ";
  EXPECT_THAT(succeed(train + "--save_interval 1 --keep_checkpoint_max 0 --opts 'freeze={parts: backbone, iters: 3}' "
                              "'optimizer={type: AdamW}'"),
              HasSubstr("tensors are frozen for the first 3 iterations"));
  for (const int from : {2, 3, 4}) {
    succeed(fmt::format("{0}--resume_model output/iter_{1} --save_dir from_{1}", train, from));
    EXPECT_TRUE(same_bytes("output/iter_6/model.safetensors", fmt::format("from_{}/iter_6/model.safetensors", from)));
  }
}

TEST_F(Train, BenchTimesEachLayerAndSelfcheckPasses) {
  EXPECT_THAT(succeed("bench --config job.yml --repeats 2 --json times.json"),
              AllOf(HasSubstr("conv2d (backbone.conv1_1._conv)"), HasSubstr("Median")));
  EXPECT_EQ(json::parse(read_file(dir / "times.json"))["seconds"].size(), 2);
  EXPECT_THAT(succeed("selfcheck --device cpu"), AllOf(HasSubstr("SegFormer job"), HasSubstr("\t0 of ")));
}

TEST_F(Train, GpuFlagsThatMakeNoSenseAreNamed) {
  EXPECT_THAT(expect_exit(2, "bench --config job.yml --gpu_path fast"),
              HasSubstr("tuned, eager or plain, found 'fast'"));
  EXPECT_THAT(expect_exit(2, "bench --config job.yml --cudnn_norm --fused_norm"), HasSubstr("exclude each other"));
}

TEST_F(Train, ExitStatusTellsBadInputFromFailure) {
  EXPECT_THAT(expect_exit(2, "train --config job.yml --itres 3"), HasSubstr("Did you mean '--iters'?"));
  EXPECT_THAT(expect_exit(2, "trian"), HasSubstr("Did you mean 'train'?"));
  EXPECT_THAT(expect_exit(2, "train"), HasSubstr("--config"));
  EXPECT_THAT(expect_exit(2, "train --config none.yml"), HasSubstr("none.yml: cannot open"));
  EXPECT_THAT(expect_exit(2, "train --config job.yml --log_iters 0"), HasSubstr("--log_iters"));
  EXPECT_THAT(expect_exit(2, "train --config job.yml --resume_model scenes"), HasSubstr("--resume_model takes"));
  EXPECT_THAT(expect_exit(2, "train --config job.yml --device cpu --precision tf32"), HasSubstr("needs a GPU"));
  EXPECT_THAT(expect_exit(1, "train --config job.yml --save_dir job.yml/out"), HasSubstr("cannot create"));
  EXPECT_THAT(succeed("train --help"), HasSubstr("Example"));
  EXPECT_THAT(succeed("list PSPNet"), HasSubstr("bin_sizes (integers, default [1, 2, 3, 6])"));
}

}  // namespace
}  // namespace dyseg::test

// What would give a wrong result stops the command, or is put right.
#include <cmath>
#include <filesystem>

#include <dyseg/engine/jobs.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/weights/weight_files.h>

#include "tools/program.h"

namespace dyseg::test {
namespace {

namespace fs = std::filesystem;

class WrongResult : public ProgramTest {
 protected:
  std::string model_taken() const { return succeed("infer scenes/images/val_000.png"); }

  const std::string train = "train --config job.yml --device cpu ";
  const std::string eval = "eval --config job.yml --device cpu ";
};

TEST_F(WrongResult, DataThatDisagreesStopsBeforeStepOneUnlessItIsAccepted) {
  for (const std::string kind : {"images", "labels"}) {
    for (const char* copy : {"7", "8"})
      fs::copy(dir / ("scenes/" + kind + "/train_000.png"), dir / fmt::format("scenes/{}/{}.png", kind, copy));
  }
  dir.write("scenes/shifted.txt", "images/7.png labels/8.png\nimages/8.png labels/7.png");
  const std::vector<std::array<std::string, 3>> cases{
      {"train_dataset.train_path=shifted.txt", "2 pairs look shifted", "train_dataset.accept=shifted_pairs"},
      {"val_dataset.val_path=train.txt", "5 images of val_dataset are in train_dataset",
       "val_dataset.accept=shared_images"},
      {"'val_dataset.transforms=[{type: Normalize, std: 1}]'", "Normalize disagrees",
       "val_dataset.accept=other_normalize"},
      {"'val_dataset.transforms=[]'", "val_dataset has none", "val_dataset.accept=Other_Normalize"},
      {"'val_dataset.class_names=[a, b, c, d, e, f]'", "The classes disagree", "val_dataset.accept=other_classes"},
      {"'train_dataset.label_map={1: 2}'", "label_map disagrees",
       "'val_dataset.accept=[shared_images, other_classes]'"}};
  const std::string once = train + "--iters 1 --do_eval --overwrite --opts ";
  for (const auto& [change, finding, acceptance] : cases) {
    EXPECT_THAT(expect_exit(2, once + change),
                AllOf(HasSubstr(finding), HasSubstr("`accept: ["), testing::Not(HasSubstr("[TRAIN]"))));
    succeed(fmt::format("{}{} {}", once, change, acceptance));
  }
  succeed(once +
          "'val_dataset.transforms=[{type: Normalize, mean: [0.5, 0.5, 0.5]}]' 'train_dataset.label_map={1: 2, 2: 1}' "
          "'val_dataset.label_map={2: 1, 0: 0, 1: 2}'");
  EXPECT_THAT(expect_exit(2, once + "val_dataset.accept=shared_image"), HasSubstr("Did you mean 'shared_images'?"));
  EXPECT_THAT(expect_exit(2, eval + "--opts val_dataset.val_path=shifted.txt"), HasSubstr("2 pairs look shifted"));
}

TEST_F(WrongResult, AModelIsUsedAsItWasTrained) {
  succeed(train);
  succeed(eval + "--json own.json");
  succeed(eval + "--json other.json --opts model.align_corners=true model.backbone.output_stride=8");
  EXPECT_TRUE(same_bytes("own.json", "other.json"));

  const std::string names = "--opts 'train_dataset.class_names=[a, b, c, d, e, f]'";
  const std::string normalize = "--opts 'val_dataset.transforms=[{type: Normalize, std: 1}]'";
  EXPECT_THAT(expect_exit(2, eval + names), HasSubstr("class 0 is 'sky' in output/iter_6"));
  EXPECT_THAT(expect_exit(2, eval + normalize), HasSubstr("the config has mean [0.5, 0.5, 0.5] and std [1, 1, 1]"));
  succeed(eval + normalize + " val_dataset.accept=other_normalize");
  EXPECT_THAT(expect_exit(2, train + "--iters 7 --resume_model auto " + normalize +
                                 " 'train_dataset.transforms.4={type: Normalize, std: 1}'"),
              HasSubstr("Normalize disagrees: output/iter_6"));
}

TEST_F(WrongResult, AnyChangedByteOfAStoredFileIsNoticed) {
  succeed(train + "--save_interval 3");
  const std::string name = "output/iter_6/model.safetensors";
  const std::string whole = read_file(dir / name);
  const size_t in_a_name = whole.find("sky");
  for (const size_t at : {in_a_name, whole.size() / 3, whole.size() / 2 + 1, whole.size() - 4}) {
    std::string changed = whole;
    changed[at] ^= 1;
    dir.write(name, changed);
    for (const char* command : {"eval --config job.yml", "infer scenes/images/val_000.png",
                                "train --config job.yml --save_dir again --opts model.pretrained=output/iter_6"})
      EXPECT_THAT(expect_exit(2, command), HasSubstr("iter_6/model.safetensors: the file has changed")) << at;
  }
  dir.write(name, whole);
  std::string state = read_file(dir / "output/iter_6/train_state.safetensors");
  state[state.size() - 4] ^= 1;
  dir.write("output/iter_6/train_state.safetensors", state);
  EXPECT_THAT(succeed(train + "--resume_model auto"), HasSubstr("Resuming from output/iter_3"));
}

TEST_F(WrongResult, AnEditedModelLoadsWithoutItsChecksumUnlessItHasANan) {
  succeed(train);
  WeightFile file = read_safetensors(dir / "output/iter_6/model.safetensors");
  ASSERT_EQ(file.metadata.erase("dyseg_checksum"), 1);
  for (const float value : {1.0F, NAN}) {
    file.tensors.at("head.conv.bias").mutable_data()[2] = value;
    write_safetensors(dir / "edited.safetensors", file);
    const Outcome outcome = run(eval + "--model_path edited.safetensors");
    EXPECT_EQ(outcome.status, std::isnan(value) ? 2 : 0);
    EXPECT_EQ(outcome.output.find("'head.conv.bias' holds a NaN") != std::string::npos, std::isnan(value));
  }
}

TEST_F(WrongResult, ARunStandsForItsLatestModelUnlessTheBestIsUpToDate) {
  succeed(train + "--iters 12 --save_interval 4");
  fs::last_write_time(dir / "output/iter_8/model.safetensors",
                      fs::file_time_type::clock::now() + std::chrono::hours(1));
  EXPECT_THAT(model_taken(), HasSubstr("from output/iter_12/"));
  succeed(train + "--iters 13 --resume_model auto --do_eval");
  EXPECT_THAT(model_taken(), HasSubstr("from output/best_model/"));
  succeed(train + "--iters 14 --resume_model auto");
  EXPECT_THAT(model_taken(), HasSubstr("from output/iter_14/"));
}

TEST_F(WrongResult, AFlagOfOneValueIsRefusedTwice) {
  for (const std::string flags : {"--save_dir a --save_dir b", "--log_iters 1 --log-iters=2", "--iters 1 --iters 2"})
    EXPECT_THAT(expect_exit(2, train + flags), HasSubstr(flags.substr(0, flags.find(' ')) + " is given 2 times"));
}

TEST_F(WrongResult, ARunWhoseLastEvaluationFailsIsSavedButIsNoSuccess) {
  JobOptions job{.config = dir / "job.yml",
                 .opts = {"train_dataset.dataset_root=" + dir / "scenes", "val_dataset.dataset_root=" + dir / "scenes"},
                 .device = "cpu"};
  job.on_progress = [&](const JobProgress& progress) {
    if (progress.task == "train") fs::remove(dir / "scenes/images/val_001.png");
  };
  EXPECT_THAT(message_of([&] { dyseg::train(job, {.save_dir = dir / "output", .do_eval = true}); }),
              HasSubstr("its last evaluation failed"));
  EXPECT_TRUE(exists("output/iter_6/model.safetensors"));
}

}  // namespace
}  // namespace dyseg::test

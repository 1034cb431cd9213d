// What would give a wrong result stops the command, or is put right.
#include <cmath>
#include <filesystem>
#include <map>
#include <regex>

#include <dyseg/data/datasets/text_file.h>
#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/label_file.h>
#include <dyseg/engine/jobs.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/weights/weight_files.h>
#include <dyseg/ops/shapes.h>

#include "support/images.h"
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
  fs::copy_file(dir / "output/iter_8/model.safetensors", dir / "output/best_model/model.safetensors",
                fs::copy_options::overwrite_existing);
  EXPECT_THAT(model_taken(), HasSubstr("from output/iter_13/")) << "as after a kill just before the copy";
  succeed(train + "--iters 14 --resume_model output/iter_12");
  EXPECT_THAT(model_taken(), HasSubstr("from output/iter_14/"));
}

TEST_F(WrongResult, AResumedRunKeepsItsFlags) {
  const std::string flags =
      "--keep_checkpoint_max 0 --save_interval 1 --do_eval --use_ema --learning_rate 0.003 --batch_size 3 --iters 8 "
      "--opts optimizer.momentum=0.5";
  succeed(train + "--save_dir whole " + flags);
  fs::copy(dir / "whole", dir / "output", fs::copy_options::recursive);
  for (const char* name : {"iter_6", "iter_7", "iter_8", "best_model", "ema_best_model"})
    fs::remove_all(dir / fmt::format("output/{}", name));
  EXPECT_THAT(succeed(train + "--resume_model auto"), HasSubstr("keeps its flags: --save_interval 1,"));
  for (const std::string file :
       {"iter_1/model", "iter_7/model", "iter_8/ema_model", "iter_8/train_state", "best_model/model"})
    EXPECT_TRUE(same_bytes(fmt::format("whole/{}.safetensors", file), fmt::format("output/{}.safetensors", file)))
        << file;
  succeed(train + "--resume_model auto --iters 9 --keep_checkpoint_max 2");
  EXPECT_TRUE(exists("output/iter_8") && !exists("output/iter_7") && !exists("output/set_aside"));
}

TEST_F(WrongResult, AnotherJobDoesNotTakeOverAFolder) {
  succeed(train + "--do_eval");
  const auto resume = [&](const std::string& changes, const std::string& flags = "") {
    dir.write("other.yml", "_base_: job.yml\n" + changes);
    return run("train --config other.yml --iters 7 --resume_model output/iter_6 " + flags);
  };
  fs::copy(dir / "scenes", dir / "moved", fs::copy_options::recursive);
  fs::copy(dir / "scenes", dir / "relabelled", fs::copy_options::recursive);
  for (const auto& entry : fs::directory_iterator(dir / "relabelled/labels"))
    write_label(entry.path(), cv::min(read_label(entry.path()), 2), class_palette(256));
  for (const auto& [changes, finding] :
       std::map<std::string, std::string>{{"train_dataset: {dataset_root: relabelled}", "most of the pairs"},
                                          {"lr_scheduler: {learning_rate: 0.5}", "lr_scheduler.learning_rate was"},
                                          {"loss: {coef: [1, 0]}", "loss.coef.1 was 0.4 and is 0"},
                                          {"model: {align_corners: true}", "other model options"}}) {
    const Outcome outcome = resume(changes);
    EXPECT_EQ(outcome.status, 2) << changes;
    EXPECT_THAT(outcome.output, HasSubstr(finding));
    EXPECT_FALSE(exists("output/iter_7"));
  }
  EXPECT_EQ(resume("train_dataset: {dataset_root: relabelled}", "--save_dir own").status, 0);
  append_to_file(dir / "moved/train.txt", "images/val_001.png labels/val_001.png\n");
  dir.write("moved/val.txt", "images/val_000.png labels/val_000.png\n");
  const Outcome grown =
      resume("train_dataset: {dataset_root: moved}\nval_dataset: {dataset_root: moved}", "--opts loss.coef.1=0");
  EXPECT_EQ(grown.status, 0);
  EXPECT_THAT(grown.output, AllOf(HasSubstr("earlier scores do not count"), HasSubstr("was saved at iter 7")));
}

TEST_F(WrongResult, ClassesAreMatchedByNameAndALabelMapIsTheModels) {
  succeed(train + "--iters 20");
  succeed(eval + "--json own.json");
  EXPECT_THAT(expect_exit(2, eval + "--opts 'val_dataset.label_map={1: 2}'"),
              HasSubstr("was trained with label_map {}"));

  std::vector<TextLine> names = read_lines(dir / "scenes/class_names.txt");
  std::string rotated;
  for (size_t id = 0; id < names.size(); ++id) rotated += names[(id + 1) % names.size()].text + "\n";
  dir.write("scenes/class_names.txt", rotated);
  for (const auto& entry : fs::directory_iterator(dir / "scenes/labels")) {
    cv::Mat_<uint16_t> ids = read_label(entry.path());
    for (uint16_t& id : ids) id = id == 255 ? id : (id + names.size() - 1) % names.size();
    write_label(entry.path(), ids, class_palette(256));
  }
  succeed(eval + "--json rotated.json");
  EXPECT_EQ(read_file(dir / "own.json"), read_file(dir / "rotated.json"));
  EXPECT_THAT(read_file(dir / "output/report.html"), HasSubstr("val.txt"));
  EXPECT_THAT(expect_exit(2, train + "--iters 21 --resume_model auto"), HasSubstr("The classes disagree"));
}

TEST_F(WrongResult, APublishedModelGetsItsOwnNormalize) {
  const std::string model =
      "--opts 'model={type: SegFormer, embedding_dim: 8, backbone: {type: MixVisionTransformer_B0}}' 'loss.coef=[1]' ";
  const std::string image_net = "{type: Normalize, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}";
  succeed(train + "--iters 1 " + model +
          fmt::format("'train_dataset.transforms.4={0}' 'val_dataset.transforms=[{0}]'", image_net));
  WeightFile published;
  for (const auto& [name, tensor] : read_safetensors(dir / "output/iter_1/model.safetensors").tensors)
    published.tensors[std::regex_replace(name, std::regex("backbone.patch_embed1.proj"),
                                         "segformer.encoder.patch_embeddings.0.proj")] = tensor;
  write_safetensors(dir / "published.safetensors", published);
  const std::string infer = "infer scenes/images/val_000.png --save_logits --save_dir ";
  succeed(infer + "own");
  succeed(infer + "theirs --config job.yml --model_path published.safetensors " + model);
  EXPECT_LT(relative_error(read_npy(dir / "theirs/logits/val_000.npy"), read_npy(dir / "own/logits/val_000.npy")),
            1e-5);
  EXPECT_THAT(succeed(train + "--iters 1 --save_dir tuned " + model + "model.pretrained=published.safetensors"),
              HasSubstr("The first layer was rescaled"));
}

TEST_F(WrongResult, AThinImageIsPaddedAndOtherFilesAreCalledWhatTheyAre) {
  succeed(train +
          "--iters 1 --opts 'model={type: UNet, base_channels: 4}' 'loss.coef=[1]' 'val_dataset.transforms=[]' "
          "val_dataset.accept=other_normalize");
  const cv::Mat strip = random_pixels(5, 90, CV_8UC3);
  cv::Mat padded = cv::Mat::zeros(16, 90, CV_8UC3);
  strip.copyTo(padded.rowRange(0, 5));
  write_image(dir / "in/strip.png", strip);
  write_image(dir / "in/padded.png", padded);
  write_image(dir / "in/dot.png", random_pixels(1, 1, CV_8UC3));
  succeed("infer in --save_logits");
  EXPECT_LT(relative_error(read_npy(dir / "output/result/logits/strip.npy"),
                           slice(read_npy(dir / "output/result/logits/padded.npy"), 2, 0, 5)),
            1e-5);

  dir.write("clip.mp4", std::string("\0\0\0\x18", 4) + "ftypmp42");
  dir.write("scan.nii", std::string(344, '\0') + std::string("n+1\0", 4));
  dir.write("scene.jp2", std::string("\0\0\0\x0c", 4) + "jP  \r\n\x87\n");
  dir.write("slice.dcm", std::string(128, '\0') + "DICM");
  EXPECT_THAT(expect_exit(2, "infer clip.mp4 scan.nii scene.jp2 slice.dcm"),
              AllOf(HasSubstr("clip.mp4: FFmpeg cannot read it"), HasSubstr("scan.nii: it does not start with a NIfTI"),
                    HasSubstr("scene.jp2: GDAL cannot use it"), HasSubstr("dcm2niix")));
}

TEST_F(WrongResult, TwoLossesOnTwoOutputsAreExplained) {
  EXPECT_THAT(succeed(train + "--dry_run --opts 'loss.types=[{type: CrossEntropyLoss}, {type: DiceLoss}]'"),
              HasSubstr("MixedLoss"));
  EXPECT_THAT(succeed(train + "--dry_run"), testing::Not(HasSubstr("MixedLoss")));
}

TEST_F(WrongResult, ThePlannedPeakIsALimitThatWorks) {
  const std::string job = train + "--iters 1 --threads 1 --num_workers 0 --overwrite ";
  const int64_t planned = number_after("Planned peak memory of training: ", succeed(job));
  EXPECT_THAT(succeed(job + fmt::format("--memory_limit {}MiB", planned)), testing::Not(HasSubstr("ops again")));
}

TEST_F(WrongResult, AFlagOfOneValueIsRefusedTwice) {
  for (const std::string flags : {"--save_dir a --save_dir b", "--log_iters 1 --log-iters=2", "--iters 1 --iters 2"})
    EXPECT_THAT(expect_exit(2, train + flags), HasSubstr(flags.substr(0, flags.find(' ')) + " is given 2 times"));
}

TEST_F(WrongResult, ARunWhoseLastEvaluationFailsIsSavedButIsNoSuccess) {
  JobOptions job{.config = dir / "job.yml",
                 .opts = {"train_dataset.dataset_root=" + dir / "scenes", "val_dataset.dataset_root=" + dir / "scenes"},
                 .device = "cpu"};
  fs::copy(dir / "scenes/images/val_001.png", dir / "kept.png");
  job.on_progress = [&](const JobProgress& progress) {
    if (progress.task == "train") fs::remove(dir / "scenes/images/val_001.png");
  };
  EXPECT_THAT(message_of([&] { dyseg::train(job, {.save_dir = dir / "output", .do_eval = true}); }),
              HasSubstr("its last evaluation failed"));
  EXPECT_FALSE(exists("output/best_model"));
  fs::copy(dir / "kept.png", dir / "scenes/images/val_001.png");
  EXPECT_THAT(succeed(train + "--resume_model auto"), HasSubstr("was saved at iter 6"));
}

}  // namespace
}  // namespace dyseg::test

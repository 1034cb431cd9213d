#include <filesystem>

#include <nlohmann/json.hpp>

#include <dyseg/framework/support/files.h>
#include <dyseg/framework/weights/weight_files.h>
#include <dyseg/ops/math.h>

#include "tools/program.h"

namespace dyseg::test {
namespace {

using testing::Not;

class Distillation : public ProgramTest {
 protected:
  double first_figure(const std::string& name, const std::string& run = "output") const {
    const std::string records = read_file(dir / (run + "/metrics.jsonl"));
    return nlohmann::json::parse(records.substr(0, records.find('\n'))).at(name);
  }

  /// One step on one whole image, by a student whose logits there are those that `infer` gives.
  double divergence_in_a_step(const std::string& flags) const {
    dir.write("scenes/one.txt", "images/val_000.png labels/val_000.png\n");
    dir.write("plain.txt", "images/val_000.png\n");
    succeed(
        "train --config job.yml --device cpu --iters 1 --batch_size 1 --log_iters 1 --overwrite --teacher teacher "
        "--unlabeled plain.txt "
        "--opts 'model={type: UNet, base_channels: 2, pretrained: student/iter_8/model.safetensors}' loss.coef=[1] "
        "'freeze=[encode, decode]' "
        "train_dataset.train_path=one.txt 'train_dataset.transforms=[{type: Normalize}]' " +
        flags);
    return first_figure("loss_semi");
  }

  Tensor logits_of(const std::string& run) const {
    succeed("infer scenes/images/val_000.png --save_logits --device cpu --save_dir result --model_path " + run);
    return read_npy(dir / "result/logits/val_000.npy");
  }
};

TEST_F(Distillation, TheLossIsTheDivergenceFromWhatTheTeacherGivesOnItsOwn) {
  succeed(
      "train --config job.yml --device cpu --iters 8 --save_dir student --opts 'model={type: UNet, base_channels: 2}' "
      "loss.coef=[1]");
  const std::string own = "{type: Normalize, mean: [0.2, 0.5, 0.7], std: [0.1, 0.3, 1]}";
  train_teacher(fmt::format("'train_dataset.transforms.4={0}' 'val_dataset.transforms=[{0}]' --iters 8", own));
  const Tensor student = logits_of("student");
  const Tensor teacher = logits_of("teacher");
  const auto expected = [&](const Tensor& taught, float temperature) {
    const Tensor target = log_softmax(taught / temperature);
    return mean(sum(exp(target) * (target - log_softmax(student / temperature)), {1})).item() * temperature *
           temperature;
  };
  EXPECT_NEAR(divergence_in_a_step("") / expected(teacher, 1), 1, 1e-4);
  EXPECT_NEAR(
      divergence_in_a_step("semi_supervised.temperature=3 semi_supervised.lambda_teacher=5") / expected(teacher, 3), 1,
      1e-4);
  EXPECT_NEAR(first_figure("loss") / (first_figure("loss_seg") + 5 * first_figure("loss_semi")), 1, 1e-5);

  // The same teacher, which now calls its classes in the reverse order.
  const std::string file = dir / "teacher/iter_8/model.safetensors";
  WeightFile stored = read_safetensors(file);
  auto names = nlohmann::json::parse(stored.metadata.at("class_names"));
  std::reverse(names.begin(), names.end());
  stored.metadata["class_names"] = names.dump();
  stored.metadata.erase("dyseg_checksum");
  write_safetensors(file, stored);
  EXPECT_NEAR(divergence_in_a_step("") / expected(flip(teacher, 1), 1), 1, 1e-4);
  names[0] = "comet";
  stored.metadata["class_names"] = names.dump();
  write_safetensors(file, stored);
  EXPECT_THAT(expect_exit(2, "train --config distilled.yml --save_dir other"), HasSubstr("comet"));
}

TEST_F(Distillation, ResumesExactlyAndOnlyWithItsOwnTeacher) {
  train_teacher();
  const std::string train = "train --config job.yml --device cpu ";
  EXPECT_THAT(succeed(train + "--teacher teacher --save_interval 3 --do_eval"),
              AllOf(HasSubstr("loss_teacher: "), Not(HasSubstr("loss_semi"))));
  succeed(train + "--resume_model output/iter_3 --save_dir resumed");
  EXPECT_TRUE(same_bytes("output/iter_6/model.safetensors", "resumed/iter_6/model.safetensors"));
  succeed(train + "--save_dir alone");
  EXPECT_FALSE(same_bytes("output/iter_6/model.safetensors", "alone/iter_6/model.safetensors"));

  train_teacher("--iters 1 --seed 1");
  EXPECT_THAT(expect_exit(2, train + "--resume_model auto --iters 8"), HasSubstr("its teacher was not"));
  std::filesystem::remove_all(dir / "teacher");
  succeed("eval --config distilled.yml");
}

TEST_F(Distillation, AMemoryLimitCountsTheTeacherAndChangesNoWeight) {
  train_teacher("model.base_channels=48 --iters 1");
  const std::string large =
      "train --config distilled.yml --device cpu --iters 2 --opts train_dataset.transforms.1.crop_size=96 --save_dir ";
  const Outcome free = run(large + "free");
  const int64_t planned = number_after("Planned peak memory of training: ", free.output);
  EXPECT_NEAR(planned - kReserveMib, free.peak_mib, 0.15 * static_cast<double>(free.peak_mib));
  const Outcome tight = run(fmt::format("{}tight --memory_limit {}MiB", large, planned));
  EXPECT_LE(tight.peak_mib, planned);
  EXPECT_TRUE(same_bytes("free/iter_2/model.safetensors", "tight/iter_2/model.safetensors"));
  EXPECT_THAT(expect_exit(2, fmt::format("{}none --memory_limit {}MiB", large, planned - 30)),
              HasSubstr("--memory_limit"));
}

TEST_F(Distillation, TheFlagKeepsTheConfigsImagesAndBadTeachersAreNamed) {
  const std::string train = "train --config weak_to_strong.yml --iters 1 ";
  EXPECT_THAT(expect_exit(2, train + "--teacher nowhere"), HasSubstr("no model at or under 'nowhere'"));
  EXPECT_THAT(expect_exit(2, train + "--unlabeled scenes"), HasSubstr("needs --teacher"));
  train_teacher();
  EXPECT_THAT(expect_exit(2, train + "--teacher teacher --save_dir teacher --overwrite"),
              HasSubstr("another --save_dir"));
  write_safetensors(dir / "bare.safetensors", {read_safetensors(dir / "teacher/iter_1/model.safetensors").tensors, {}});
  EXPECT_THAT(expect_exit(2, train + "--teacher bare.safetensors"), HasSubstr("holds only weights"));
  std::filesystem::rename(dir / "teacher", dir / "a: \"b\", {c}");
  EXPECT_THAT(succeed(train + "--teacher 'a: \"b\", {c}'"),
              AllOf(HasSubstr("loss_semi: "), Not(HasSubstr("accepted"))));
  train_teacher("train_dataset.value_range=[0,200] val_dataset.value_range=[0,200] --iters 1");
  EXPECT_THAT(expect_exit(2, train + "--teacher teacher --overwrite"), HasSubstr("value_range"));
}

}  // namespace
}  // namespace dyseg::test

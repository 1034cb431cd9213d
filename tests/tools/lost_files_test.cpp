// No command destroys what the user wrote.
#include <csignal>
#include <filesystem>
#include <fstream>
#include <set>

#include <unistd.h>

#include <dyseg/data/images/image_file.h>
#include <dyseg/engine/runs/run_folder.h>
#include <dyseg/framework/random.h>
#include <dyseg/framework/support/files.h>

#include "support/images.h"
#include "tools/program.h"

namespace dyseg::test {
namespace {

namespace fs = std::filesystem;

class LostFiles : public ProgramTest {
 protected:
  LostFiles() {
    if (run("--version").output.find("export:    not built") == std::string::npos)
      commands.emplace_back("export --model_path work --output work/model.onnx");
  }

  std::vector<std::string> files_in(const std::string& folder) const {
    std::vector<std::string> files;
    for (const auto& entry : fs::recursive_directory_iterator(dir / folder)) {
      if (entry.is_regular_file()) files.push_back(entry.path());
    }
    std::ranges::sort(files);
    return files;
  }

  void annotate(int image, int rows) const {
    write_image(dir / fmt::format("drawn/{}.png", image), random_pixels(48, 64, CV_8UC3, 256, image));
    dir.write(
        fmt::format("drawn/{}.json", image),
        fmt::format(
            R"({{"imagePath": "{}.png", "shapes": [{{"label": "class {}", "points": [[0, 0], [40, 0], [0, {}]]}}]}})",
            image, rows % 3, rows));
  }

  std::vector<std::string> commands{"import drawn work",
                                    "init work",
                                    "train --config job.yml --save_dir work --resume_model auto",
                                    "eval --config job.yml --model_path work --json work/scores.json",
                                    "check --config job.yml --save_dir work/check --json work/check.json",
                                    "infer drawn --model_path work --save_dir work --format labelme --save_areas",
                                    "infer drawn --model_path work --save_dir work/result --format coco --save_logits"};
  const std::string first_run =
      commands[2] + " --iters 2 --save_interval 1 --log_iters 1 --do_eval --keep_checkpoint_max ";
};

TEST_F(LostFiles, EveryCommandRunsAgainOverItsOwnFiles) {
  for (int round = 0; round < 2; ++round) {
    for (int image = 0; image < 3; ++image) annotate(image, 20 + image + 5 * round);
    succeed(round == 0 ? first_run + "1" : commands[2] + " --iters 9");
    for (const std::string& command : commands) succeed(command);
  }
  EXPECT_THAT(files_in("work"), testing::Each(testing::Not(HasSubstr("set_aside"))));
}

TEST_F(LostFiles, NoResultReplacesAnInput) {
  succeed("train --config job.yml --iters 1");
  succeed("infer scenes/images/val_000.png");
  fs::create_symlink(dir / "output/result/added_prediction/val_000.png", dir / "val_000.png");
  const auto contents = [&] {
    std::vector<std::string> all;
    for (const char* name : {"val_000.png", "job.yml", "scenes/val.txt", "output/iter_1/model.safetensors"})
      all.push_back(read_file(dir / name));
    return all;
  };
  const std::vector<std::string> before = contents();
  for (const char* command :
       {"infer output/result/added_prediction", "infer val_000.png", "eval --config job.yml --json ./job.yml",
        "eval --config job.yml --report output/iter_1/model.safetensors",
        "check --config job.yml --json scenes/val.txt", "bench --config job.yml --json job.yml"})
    EXPECT_THAT(expect_exit(2, command), HasSubstr("is an input of this command"));
  EXPECT_THAT(expect_exit(2, "eval --config job.yml --json scenes"), HasSubstr("is a folder"));
  EXPECT_TRUE(contents() == before);
  succeed("train --config job.yml --iters 1 --overwrite --opts model.pretrained=output/iter_1");
  EXPECT_TRUE(read_file(dir / "output/set_aside/1/iter_1/model.safetensors") == before.back());
}

/// Runs commands, kills them and edits their files at random, all in one folder.
class AnyHistory : public LostFiles, public testing::WithParamInterface<int> {
 protected:
  template <class Item>
  Item one_of(const std::vector<Item>& items) {
    return items[random.integer(0, std::ssize(items) - 1)];
  }

  /// Changes a file in place, or puts a new one beside it.
  void edit() {
    std::vector<std::string> files = files_in("work");
    std::erase_if(files, [](const std::string& path) { return path.find("/.") != std::string::npos; });
    std::string path = one_of(files);
    if (random.chance(0.3))
      path = fs::path(path).replace_filename(one_of<std::string>({"notes.txt", "scores.json", "0.png"}));
    if (fs::exists(path)) kept_models.erase(read_file(path));
    marks.push_back(fmt::format("\n# edit {} by hand\n", marks.size()));
    std::ofstream(path, std::ios::app) << marks.back();
    history += "--- edit " + path + "\n";
  }

  void run_a_command() {
    std::string command = one_of(commands);
    if (command.starts_with("train")) command += fmt::format(" --iters {}", iterations += 2);
    if (command.starts_with("import"))
      annotate(static_cast<int>(random.integer(0, 3)), static_cast<int>(random.integer(10, 40)));
    const int process = start(command);
    if (random.chance(0.4)) {
      usleep(random.integer(10'000, 250'000));
      kill(process, SIGKILL);
    }
    const Outcome outcome = finish(process);
    history += fmt::format("--- {}: {}\n{}", command, outcome.status, outcome.output);
    EXPECT_NE(outcome.status, 1) << history;
  }

  void expect_nothing_lost(bool keeps_models) {
    std::set<std::string> contents;
    for (const std::string& path : files_in("work")) contents.insert(read_file(path));
    for (const std::string& mark : marks)
      ASSERT_TRUE(
          std::ranges::any_of(contents, [&](const auto& bytes) { return bytes.find(mark) != std::string::npos; }))
          << mark << history;
    for (const std::string& model : kept_models) ASSERT_TRUE(contents.contains(model)) << history;
    for (const auto& [iteration, folder] : keeps_models ? checkpoints_in(dir / "work") : Checkpoints()) {
      if (fs::exists(folder + "/model.safetensors")) kept_models.insert(read_file(folder + "/model.safetensors"));
    }
  }

  RandomStream random{RandomKey(GetParam())};
  std::vector<std::string> marks;
  std::set<std::string> kept_models;
  std::string history;
  int iterations = 2;
};

TEST_P(AnyHistory, LosesNoEditAndNoKeptModel) {
  const bool keeps_models = GetParam() % 2 == 0;
  for (int image = 0; image < 3; ++image) annotate(image, 20 + image);
  succeed(first_run + (keeps_models ? "0" : "1"));
  for (const std::string& command : commands) succeed(command);
  for (int i = 0; i < 70; ++i) {
    ASSERT_NO_FATAL_FAILURE(expect_nothing_lost(keeps_models));
    if (random.chance(0.5)) {
      edit();
    } else {
      run_a_command();
    }
  }
  succeed("train --config job.yml --save_dir work --overwrite --iters 1");
  kept_models.clear();
  for (const std::string& command : commands) run(command);
  expect_nothing_lost(false);
  EXPECT_TRUE(exists("work/set_aside"));
}

INSTANTIATE_TEST_SUITE_P(LostFiles, AnyHistory, testing::Range(0, 4));

}  // namespace
}  // namespace dyseg::test

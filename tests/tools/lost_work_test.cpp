// No way of going on with a run loses a model.
#include <csignal>
#include <filesystem>

#include <unistd.h>

#include <dyseg/engine/runs/run_folder.h>
#include <dyseg/framework/random.h>
#include <dyseg/framework/support/files.h>

#include "tools/program.h"

namespace dyseg::test {
namespace {

namespace fs = std::filesystem;

const std::string kJob = "train --config job.yml --threads 1 --iters 12 --save_interval 2 --log_iters 1 --do_eval ";

class LostWork : public ProgramTest {
 protected:
  /// Empty if there is none.
  std::string model_in(const std::string& folder) const {
    return exists(folder + "/model.safetensors") ? read_file(dir / (folder + "/model.safetensors")) : "";
  }

  bool is_kept(const std::string& model, const std::string& save_dir) const {
    return std::ranges::any_of(fs::recursive_directory_iterator(dir / save_dir), [&](const auto& entry) {
      return entry.path().filename() == "model.safetensors" && read_file(entry.path()) == model;
    });
  }

  void remove_checkpoints(const std::string& save_dir) const {
    for (const auto& [iteration, folder] : checkpoints_in(dir / save_dir)) fs::remove_all(folder);
  }
};

TEST_F(LostWork, AutoKeepsABestModelWhoseCheckpointsWereRemoved) {
  succeed(kJob);
  const std::string best = model_in("output/best_model");
  remove_checkpoints("output");
  succeed("train --config job.yml --iters 2 --resume_model auto");
  EXPECT_TRUE(model_in("output/best_model") == best);
  EXPECT_THAT(succeed(kJob + "--resume_model auto --learning_rate 0.001"),
              HasSubstr("has moved to output/set_aside/1/best_model"));
  EXPECT_TRUE(model_in("output/set_aside/1/best_model") == best);
  remove_checkpoints("output");
  succeed("train --config job.yml --iters 2 --resume_model auto --overwrite");
  EXPECT_FALSE(exists("output/best_model"));
}

TEST_F(LostWork, ResumingElsewhereBringsTheBestModelOrSaysThatItIsGone) {
  // At a rate of almost nothing, only the running statistics move, so some evaluation is worse than one before.
  const std::string job =
      "train --config job.yml --save_interval 1 --keep_checkpoint_max 1 --do_eval --learning_rate 1e-9 ";
  const std::string log = succeed(job + "--iters 60 --early_stop_intervals 1 --save_dir a");
  const int64_t last = number_after("Saved a/iter_", log);
  ASSERT_LT(number_after("was saved at iter ", log), last);
  const std::string resume = fmt::format(
      "train --config job.yml --do_eval --early_stop_intervals 1 --iters 60 --resume_model a/iter_{} --save_dir ",
      last);
  succeed(resume + "b");
  EXPECT_TRUE(same_bytes("a/best_model/model.safetensors", "b/best_model/model.safetensors"));
  fs::remove_all(dir / "a/best_model");
  EXPECT_THAT(succeed(resume + "c"), HasSubstr("is gone. The next evaluation sets a new one"));
}

TEST_F(LostWork, AutoPassesOverDamagedCheckpointsButNotOverAll) {
  succeed("train --config job.yml --save_interval 3");
  fs::resize_file(dir / "output/iter_6/train_state.safetensors", 5000);
  const std::string model = model_in("output/iter_6");
  EXPECT_THAT(succeed("train --config job.yml --resume_model auto"),
              AllOf(HasSubstr("output/iter_6 is damaged"), HasSubstr("Resuming from output/iter_3")));
  EXPECT_TRUE(model_in("output/iter_6") == model && model_in("output/set_aside/1/iter_6") == model);
  for (const std::string folder : {"output/iter_3", "output/iter_6"}) dir.write(folder + "/model.safetensors", "");
  EXPECT_THAT(expect_exit(2, "train --config job.yml --resume_model auto"), HasSubstr("every checkpoint is damaged"));
}

/// Does at random what people and machines do to a run.
class Mishaps : public LostWork, public testing::WithParamInterface<int> {
 protected:
  Mishaps() {
    succeed(kJob + "--keep_checkpoint_max 0 --save_dir whole");
    best_of_whole = model_in("whole/best_model");
    fs::create_directory(dir / save_dir);
  }

  Checkpoints checkpoints() const { return checkpoints_in(dir / save_dir); }
  std::string any_checkpoint() {
    const Checkpoints all = checkpoints();
    return std::next(all.begin(), random.integer(0, std::ssize(all) - 1))->second;
  }

  /// Stops it after a few steps or, without a signal, lets it finish.
  void train(const std::string& resumed, int signal) {
    const int process =
        start(fmt::format("{} --keep_checkpoint_max 3 --save_dir {} --resume_model {}", kJob, save_dir, resumed));
    if (signal != 0) {
      wait_for("Training PSPNet");
      usleep(random.integer(0, 300'000));
      kill(process, signal);
    }
    const Outcome outcome = finish(process);
    ASSERT_LE(outcome.status, signal == 0 ? 0 : 1) << outcome.output;
    history += outcome.output;
    if (outcome.status != 0 || outcome.output.find("was saved at iter ") == std::string::npos) return;
    const int64_t announced = number_after("was saved at iter ", outcome.output);
    EXPECT_TRUE(model_in(save_dir + "/best_model") == model_in(fmt::format("whole/iter_{}", announced))) << history;
  }

  /// Trains on at another rate, and then goes back. All of that line must stay.
  void take_a_detour() {
    const std::string fork = checkpoints().rbegin()->second;
    if (fork.ends_with("iter_12")) return;
    history += succeed(fmt::format("{} --keep_checkpoint_max 0 --learning_rate 0.003 --resume_model {} --save_dir {}",
                                   kJob, fork, save_dir));
    std::vector abandoned{model_in(save_dir + "/iter_12")};
    const std::string best = model_in(save_dir + "/best_model");
    if (!is_kept(best, "whole")) abandoned.push_back(best);
    const int process =
        start(fmt::format("{} --keep_checkpoint_max 3 --save_dir {} --resume_model {}", kJob, save_dir, fork));
    wait_for("[TRAIN]");
    kill(process, SIGUSR1);
    history += finish(process).output;
    for (const std::string& model : abandoned) must_stay.emplace_back(model, save_dir);
  }

  void act() {
    const int64_t action = checkpoints().empty() ? 0 : random.integer(0, 6);
    history += fmt::format("--- action {}\n", action);
    if (action <= 1) train("auto", action == 0 ? SIGKILL : SIGHUP);
    if (action == 2)
      random.chance(0.3) ? remove_checkpoints(save_dir) : static_cast<void>(fs::remove_all(any_checkpoint()));
    if (action == 3 && checkpoints().size() > 1) {
      const char* file = random.chance(0.5) ? "/model.safetensors" : "/train_state.safetensors";
      fs::resize_file(checkpoints().rbegin()->second + file, random.integer(0, 9000));
      const int process = start(fmt::format("{} --save_dir {} --resume_model auto", kJob, save_dir));
      wait_for("[TRAIN]");
      kill(process, SIGTERM);
      history += finish(process).output;
    }
    if (action == 4) go_back(false);
    if (action == 5) go_back(true);
    if (action == 6) take_a_detour();
  }

  void go_back(bool elsewhere) {
    const std::string checkpoint = any_checkpoint();
    if (checkpoint.ends_with("iter_12")) return;
    if (elsewhere) fs::create_directory(dir / (save_dir += "x"));
    train(checkpoint, random.chance(0.5) ? SIGKILL : SIGTERM);
  }

  RandomStream random{RandomKey(GetParam())};
  std::string save_dir = "run", history, best_of_whole;
  std::vector<std::pair<std::string, std::string>> must_stay;  // Models, and their save_dirs.
};

TEST_P(Mishaps, LoseNoBestModelAndEndAsAnUnbrokenRun) {
  for (int i = 0; i < 12; ++i) {
    const bool had_best = model_in(save_dir + "/best_model") == best_of_whole;
    const std::string before = save_dir;
    const size_t logged = history.size();
    act();
    // A detour's own better model rightly replaces it.
    if (had_best && history.find("--- action 6", logged) == std::string::npos) {
      ASSERT_TRUE(is_kept(best_of_whole, before)) << history;
    }
  }
  train("auto", 0);
  EXPECT_TRUE(model_in(save_dir + "/iter_12") == model_in("whole/iter_12")) << history;
  for (const auto& [model, folder] : must_stay) EXPECT_TRUE(is_kept(model, folder)) << history;
  if (must_stay.empty()) {
    EXPECT_TRUE(model_in(save_dir + "/best_model") == best_of_whole) << history;
  }
}

INSTANTIATE_TEST_SUITE_P(LostWork, Mishaps, testing::Range(0, 6));

}  // namespace
}  // namespace dyseg::test

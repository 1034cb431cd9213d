// What can happen to a run that is under way.
#include <csignal>
#include <filesystem>
#include <fstream>

#include <sys/stat.h>
#include <unistd.h>

#include <dyseg/data/images/image_file.h>
#include <dyseg/framework/random.h>
#include <dyseg/framework/support/files.h>

#include "tools/program.h"

namespace dyseg::test {
namespace {

using Fault = ProgramTest;

const std::string kLongRun = "train --config job.yml --deterministic --iters 150 --log_iters 1 ";

TEST_F(Fault, ASignalLeavesACheckpointThatResumesExactly) {
  succeed(kLongRun + "--save_dir whole");
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGUSR1}) {
    const int process = start(kLongRun + "--resume_model auto");
    wait_for("[TRAIN]");
    kill(process, signal);
    const Outcome outcome = finish(process);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_EQ(number_after("Saved output/iter_", outcome.output), number_after("iter: ", outcome.output));
  }
  EXPECT_THAT(succeed(kLongRun + "--resume_model auto"), HasSubstr("Resuming from"));
  EXPECT_TRUE(same_bytes("whole/iter_150/model.safetensors", "output/iter_150/model.safetensors"));
  succeed(kLongRun + "--resume_model auto");
}

TEST_F(Fault, AHangUpIsIgnoredUnderNohup) {
  const int process = start(kLongRun, "exec nohup");
  wait_for("[TRAIN]");
  kill(process, SIGHUP);
  EXPECT_EQ(finish(process).status, 0);
}

TEST_F(Fault, AHangUpThatAlsoEndsTheLogsReaderStillSaves) {
  ASSERT_EQ(mkfifo((dir / "pipe").c_str(), 0600), 0);
  const int process =
      start("train --config job.yml --log_iters 1 --iters 100000", R"(exec sh -c 'exec "$@" > pipe' sh)");
  std::ifstream pipe(dir / "pipe");
  for (std::string line; std::getline(pipe, line) && line.find("[TRAIN]") == std::string::npos;) continue;
  kill(process, SIGHUP);
  pipe.close();
  EXPECT_EQ(finish(process).status, 1);
  EXPECT_THAT(succeed("train --config job.yml --resume_model auto --iters 1"), HasSubstr("Resuming from"));
}

// Saving takes most of this job's time, so the kills fall in every part of it.
TEST_F(Fault, FiftyKillsAtRandomMomentsChangeNothing) {
  const std::string job =
      "train --config job.yml --deterministic --iters 12 --save_interval 1 --keep_checkpoint_max 2 --do_eval "
      "--resume_model auto --save_dir ";
  succeed(job + "whole");
  RandomStream random(RandomKey(1));
  for (int kills = 0, round = 0; kills < 50; ++round) {
    const std::string folder = fmt::format("run{}", round);
    for (int status = -1; status != 0;) {
      const int process = start(job + folder);
      if (random.chance(0.8)) wait_for("Training PSPNet");
      usleep(random.integer(0, 120'000));
      kill(process, SIGKILL);
      const Outcome outcome = finish(process);
      ASSERT_LE(status = outcome.status, 0) << outcome.output;
      kills += status == 0 ? 0 : 1;
    }
    for (const std::string file :
         {"/iter_12/model.safetensors", "/iter_12/train_state.safetensors", "/best_model/model.safetensors"}) {
      EXPECT_TRUE(same_bytes("whole" + file, folder + file)) << file;
    }
  }
}

TEST_F(Fault, AFullDiskLeavesTheEarlierCheckpointWhole) {
  succeed("train --config job.yml --save_interval 3");
  dir.write("before", read_file(dir / "output/iter_6/model.safetensors"));
  const Outcome outcome = run("train --config job.yml --resume_model output/iter_3", "ulimit -f 200 &&");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.output, HasSubstr("cannot write the file"));
  EXPECT_TRUE(same_bytes("before", "output/iter_6/model.safetensors"));
  EXPECT_THAT(succeed("train --config job.yml --resume_model auto --iters 7"), HasSubstr("after iteration 6"));
}

TEST_F(Fault, ADivergedRunNamesItsBatchAndSparesTheGoodCheckpoint) {
  succeed("train --config job.yml --iters 2");
  const std::string log = expect_exit(1, "train --config job.yml --resume_model auto --learning_rate 1e30");
  EXPECT_THAT(log,
              testing::ContainsRegex(
                  "stopped being finite at iteration [45], on [^ ]*scenes/images/train_00..png, [^ ]*train_00..png"));
  EXPECT_TRUE(exists("output/iter_2") && !exists("output/iter_6"));
}

TEST_F(Fault, RunsDoNotOverwriteOrShareAFolderUnasked) {
  const int process = start("train --config job.yml --log_iters 1 --iters 100000", "", "first");
  wait_for("[TRAIN]", "first");
  EXPECT_THAT(expect_exit(2, "train --config job.yml --overwrite"), HasSubstr("another run is using this folder"));
  kill(process, SIGTERM);
  const std::string earlier =
      fmt::format("output/iter_{}", number_after("Saved output/iter_", finish(process, "first").output));
  EXPECT_THAT(expect_exit(2, "train --config job.yml"), HasSubstr("holds an earlier run"));
  expect_exit(2, "train --config job.yml --overwrite --opts optimizer.type=none");
  EXPECT_TRUE(exists(earlier)) << "a run that never saved replaces nothing";
  succeed("train --config job.yml --overwrite --iters 1");
  EXPECT_TRUE(earlier == "output/iter_1" || !exists(earlier));
}

TEST_F(Fault, FilesThatGoBadDuringARunCostNoFinishedStep) {
  const int process = start("train --config job.yml --log_iters 1 --iters 100000 --do_eval --save_interval 20");
  wait_for("[TRAIN]");
  dir.write("scenes/images/val_001.png", "");
  wait_for("The evaluation failed, and training goes on");
  dir.write("scenes/images/train_001.png", "");
  const Outcome outcome = finish(process);
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.output, HasSubstr("train_001.png: the file is empty"));
  EXPECT_EQ(number_after("Saved output/iter_", outcome.output), number_after(", iter: ", outcome.output));
}

TEST_F(Fault, EarlyStopping) {
  const std::string log = succeed(kLongRun + "--do_eval --save_interval 1 --early_stop_intervals 2");
  EXPECT_THAT(log, HasSubstr("Stopping early"));
  EXPECT_EQ(number_after(", iter: ", log), number_after("was saved at iter ", log) + 2);
}

}  // namespace

}  // namespace dyseg::test

#include <algorithm>
#include <cmath>
#include <csignal>

#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/label_file.h>

#include "models/thin_models.h"
#include "tools/program.h"
#include "tools/updates.h"

namespace dyseg::test {
namespace {

class Ranks : public ProgramTest {
 protected:
  std::string succeed_on(int count, const std::string& arguments) const {
    const Outcome outcome = run(arguments + " --device cpu --threads 1", mpirun(count));
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    return outcome.output;
  }

  /// Starts an endless run on two ranks, and returns once it has saved.
  int start_endless(const std::string& flags = "") const {
    const int launcher =
        start("train --config job.yml --device cpu --threads 1 --iters 100000 --save_interval 5 " + flags,
              mpirun(2) + R"( sh -c 'echo $$ > rank$OMPI_COMM_WORLD_RANK; exec "$0" "$@"')");
    wait_for("Saved output/iter_5");
    return launcher;
  }

  int second_rank() const { return std::stoi(read_file(dir / "rank1")); }
};

class RanksByMethod : public Ranks, public testing::WithParamInterface<std::string> {};

TEST_P(RanksByMethod, TwoAtBatchTwoTrainAsOneAtBatchFour) {
  if (GetParam() == "distilled") train_teacher();
  const std::string lopsided = dir / "scenes/labels/train_001.png";
  const cv::Mat ids = read_label(lopsided);
  ids.rowRange(0, ids.rows * 3 / 4) = 255;
  write_label(lopsided, ids, class_palette(256));
  const std::string job = "train --config " + GetParam() + ".yml ";
  const std::string train = job + "--iters 4 --learning_rate 0.002 --resume_model first/iter_1 --save_dir ";
  succeed(job + "--device cpu --iters 1 --batch_size 4 --save_dir first");
  // Rounding can tip a ReLU or a pseudo-label over, which moves a run as far as a fault would. But inputs that are one
  // rounding step off tip it back, and leave a fault as it is. So each side runs on several, and the nearest pair
  // counts.
  const std::vector<std::string> deviations{"0.5", "0.50000006", "0.49999997", "0.50000012"};
  for (const std::string& deviation : deviations) {
    const auto nudged = [&](const char* name) {
      return fmt::format("{0}{1}{2} --opts train_dataset.transforms.4.std={2}", train, name, deviation);
    };
    succeed(nudged("one") + " --device cpu --batch_size 4");
    EXPECT_THAT(succeed_on(2, nudged("two")), AllOf(HasSubstr("Processes: 2"), HasSubstr("global batch of 4")));
  }
  const auto distance_to_one = [&](const std::string& name) {
    double least = INFINITY;
    for (const std::string& own : deviations) {
      for (const std::string& other : deviations) {
        if (name + own == "one" + other) continue;
        least = std::min(least, update_error(dir / "first/iter_1", dir / (name + own + "/iter_4"),
                                             dir / ("one" + other + "/iter_4")));
      }
    }
    return least;
  };
  const double own_error = distance_to_one("one");
  EXPECT_LT(distance_to_one("two"), 10 * own_error);
  EXPECT_LT(own_error, 1e-3) << "or the bound above means little";
  EXPECT_THAT(succeed_on(3, job + "--batch_size 1 --resume_model two0.5/iter_4"), HasSubstr("Saved output/iter_6"));
}

INSTANTIATE_TEST_SUITE_P(Methods, RanksByMethod,
                         testing::Values("job", "adversarial", "weak_to_strong", "unimatch", "distilled"),
                         [](const auto& method) { return method.param; });

TEST_F(Ranks, EachModelsFirstStepIsThatOfOneProcess) {
  for (const auto& [name, options] : kThinModels) {
    const std::string train =
        "train --config job.yml --overwrite --learning_rate 0.002" + opts_for(name) + " --save_dir ";
    succeed(train + "first --iters 1 --device cpu");
    succeed(train + "one --iters 2 --resume_model first/iter_1 --batch_size 4 --device cpu");
    succeed_on(2, train + "two --iters 2 --resume_model first/iter_1");
    EXPECT_LT(update_error(dir / "first/iter_1", dir / "two/iter_2", dir / "one/iter_2"), 0.02) << name;
  }
}

TEST_F(Ranks, AccumulateAndAverageAlike) {
  EXPECT_THAT(succeed_on(2,
                         "train --config adversarial.yml --batch_size 1 --accumulate_steps 2 --use_ema --do_eval "
                         "--opts test_config.auc_roc=true"),
              AllOf(HasSubstr("global batch of 4"), HasSubstr("Auc_roc"), HasSubstr("Saved output/iter_6")));
}

TEST_F(Ranks, BackgroundSumsAreRightForAnyLengthAndCount) {
  for (const int count : {2, 3, 5}) {
    // As the prefix, it runs in the place of dyseg.
    const Outcome outcome = run("", mpirun(count) + " " + DYSEG_BACKGROUND_SUMS);
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    EXPECT_THAT(outcome.output, HasSubstr(fmt::format("rank 0 of {}: 0 wrong sums", count)));
  }
}

TEST_F(Ranks, EachImageIsTakenOnce) {
  succeed("train --config job.yml");
  for (const std::string list : {"val.txt", "train.txt"}) {  // Two images, and five.
    const std::string eval = "eval --config job.yml --opts val_dataset.val_path=" + list + " --json ";
    succeed(eval + "one.json --device cpu --threads 1");
    succeed_on(3, eval + "three.json");
    EXPECT_EQ(read_file(dir / "one.json"), read_file(dir / "three.json"));
  }
  EXPECT_THAT(succeed_on(3, "infer scenes/images"), HasSubstr("Segmented 7 of 7"));
  for (const std::string name : {"train_000", "train_001", "train_002", "val_001"})
    EXPECT_TRUE(exists("output/result/added_prediction/" + name + ".png"));
}

TEST_F(Ranks, ALogFileGetsNoProgressBar) {
  for (const int count : {1, 2}) {
    const Outcome outcome = run("train --config job.yml --device cpu --threads 1 --iters 40 --overwrite",
                                mpirun(count) + " env TERM=xterm");
    EXPECT_THAT(outcome.output, AllOf(HasSubstr("Saved output/iter_40"), testing::Not(HasSubstr("\x1b["))));
  }
}

TEST_F(Ranks, AKilledRankEndsTheJobAndTheCheckpointResumes) {
  const int launcher = start_endless();
  kill(second_rank(), SIGKILL);
  const Outcome outcome = finish(launcher);
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.output, testing::ContainsRegex("rank 1 .*signal 9"));
  EXPECT_THAT(succeed_on(2, "train --config job.yml --resume_model auto --iters 60"), HasSubstr("Resuming from"));
}

TEST_F(Ranks, SigtermToOneRankLeavesACheckpoint) {
  const int launcher = start_endless("--log_iters 1");
  kill(second_rank(), SIGTERM);
  const std::string log = finish(launcher).output;
  EXPECT_EQ(number_after("Saved output/iter_", log), number_after(", iter: ", log));
}

TEST_F(Ranks, WeightsThatDifferBetweenRanksEndTheJob) {
  const std::string own_seed = R"( sh -c 'exec "$0" "$@" --seed $OMPI_COMM_WORLD_RANK')";
  EXPECT_THAT(run("train --config job.yml --device cpu --threads 1", mpirun(2) + own_seed).output,
              HasSubstr("rank 1: its weights differ"));
}

TEST_F(Ranks, ABadImageEndsTheJobWithItsCause) {
  const int launcher = start_endless();
  dir.write("scenes/images/train_003.png", "");
  const Outcome outcome = finish(launcher);
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.output, testing::ContainsRegex("error on rank [01]: .*train_003.png: the file is empty"));
}

TEST_F(Ranks, AStalledRankIsNamed) {
  const int launcher = start_endless("--timeout 3");
  kill(second_rank(), SIGSTOP);
  EXPECT_THAT(finish(launcher).output, HasSubstr("rank 1 has not answered for 3 s"));
}

}  // namespace

}  // namespace dyseg::test

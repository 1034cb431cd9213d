// The installed calls for whole jobs, as another program uses them.
#include <csignal>
#include <filesystem>

#include <opencv2/core/utility.hpp>

#include <dyseg/data/datasets/demo_scenes.h>
#include <dyseg/engine/jobs.h>
#include <dyseg/framework/support/files.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

class Jobs : public testing::Test {
 protected:
  Jobs() { write_demo_dataset(dir / "scenes", 4, 2); }

  TempDir dir;
  JobOptions job{.config = source_path("configs/demo.yml"),
                 .opts = {"train_dataset.dataset_root=" + dir / "scenes", "val_dataset.dataset_root=" + dir / "scenes",
                          "model.backbone.base_channels=2", "model.pp_out_channels=4",
                          "train_dataset.transforms.1.crop_size=[32, 32]"},
                 .device = "cpu"};
  TrainOptions options{.save_dir = dir / "run", .iters = 3, .batch_size = 2};
};

TEST_F(Jobs, ReportTheirProgressAndLeaveTheProcessAlone) {
  const auto handler_of_interrupts = [] {
    struct sigaction action {};
    sigaction(SIGINT, nullptr, &action);
    return action.sa_handler;
  };
  const auto handler = handler_of_interrupts();
  cv::setNumThreads(2);
  set_thread_count(3);
  std::vector<int64_t> steps;
  job.threads = 1;
  job.on_progress = [&](const JobProgress& progress) {
    if (progress.task == "train") steps.push_back(progress.done);
    EXPECT_EQ(handler_of_interrupts(), handler);
  };
  testing::internal::CaptureStdout();
  train(job, options);
  const Scores scores = evaluate(job, {.model_path = options.save_dir, .json = dir / "scores.json"});
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
  EXPECT_THAT(steps, ElementsAre(0, 1, 2, 3));
  EXPECT_EQ(scores.class_iou.size(), 6);
  EXPECT_THAT(read_file(dir / "scores.json"), HasSubstr(fmt::format("\"acc\": {}", scores.accuracy)));
  EXPECT_EQ(thread_count(), 3);
  EXPECT_EQ(cv::getNumThreads(), 2);
}

TEST_F(Jobs, ACancelledTrainingSavesAndCanGoOn) {
  int64_t done = 0;
  job.on_progress = [&](const JobProgress& progress) { done = progress.task == "train" ? progress.done : 0; };
  job.is_cancelled = [&] { return done == 2; };
  EXPECT_THROW(train(job, options), Cancelled);
  EXPECT_TRUE(std::filesystem::exists(dir / "run/iter_2"));

  job.is_cancelled = [] { return true; };
  EXPECT_THROW(evaluate(job, {.model_path = options.save_dir}), Cancelled);

  job.is_cancelled = nullptr;
  options.resume_model = "auto";
  std::string log;
  set_message_handler([&](bool /*is_warning*/, const std::string& text) { log += text; });
  train(job, options);
  set_message_handler(nullptr);
  EXPECT_THAT(log, HasSubstr("after iteration 2 of 3"));
}

TEST_F(Jobs, NameBadOptions) {
  EXPECT_THAT(input_error([] { train({}); }), HasSubstr("needs a config"));
  job.threads = 0;
  EXPECT_THAT(input_error([&] { train(job, options); }), HasSubstr("--threads takes at least 1"));
}

}  // namespace
}  // namespace dyseg::test

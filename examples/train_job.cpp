// Trains, scores and exports a model from a program. Usage: train_job CONFIG
#include <dyseg/engine/jobs.h>

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  const auto show = [](const dyseg::JobProgress& progress) {
    if (progress.task == "train") fmt::print("step {} of {}\n", progress.done, progress.total);
  };
  const dyseg::JobOptions job{.config = argv[1], .on_progress = show};
  dyseg::train(job, {.save_dir = "own_run", .iters = 20});
  fmt::print("mIoU: {:.3f}\n", dyseg::evaluate(job, {.model_path = "own_run"}).miou);
  dyseg::export_onnx(job, "own_run", "own_run/model.onnx");
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}

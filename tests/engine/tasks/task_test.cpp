// A task with two outputs and a score of its own, with its model, through the calls that users make.
#include <cstring>

#include <opencv2/core.hpp>

#include <dyseg/data/datasets/demo_scenes.h>
#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/sample.h>
#include <dyseg/engine/jobs/infer/infer_job.h>
#include <dyseg/engine/jobs/job.h>
#include <dyseg/engine/predictor.h>
#include <dyseg/engine/runs/run_folder.h>
#include <dyseg/framework/registry.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/models/layers.h>
#include <dyseg/ops/math.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

/// Classes, and on a coarser grid whether a pixel has class 0.
class TwoHeads : public SegmentationModel {
 public:
  explicit TwoHeads(const Options& options) : classes_(options.integer("num_classes")) {}

  std::vector<Logits> operator()(const Tensor& image) const override {
    const Tensor x = stem_(image);
    return {{classify_(x), image}, {find_(x), image}};
  }
  int64_t output_count() const override { return 2; }
  int64_t num_classes() const override { return classes_; }
  int64_t in_channels() const override { return 3; }
  std::vector<std::string> classifiers() const override { return {}; }

 private:
  int64_t classes_;
  ConvBn& stem_ = add<ConvBn>("stem", 3, 16, Conv2dOptions{.kernel = 3, .stride = 2});
  Conv2d& classify_ = add<Conv2d>("classify", 16, classes_, Conv2dOptions{});
  Conv2d& find_ = add<Conv2d>("find", 16, 1, Conv2dOptions{.stride = 2});
};

class WithFirstClass : public Task {
 public:
  explicit WithFirstClass(const Options& options) : Task(options.integer("num_classes"), {{"first", 1}}) {}

  Objective criterion(const Value& loss, int64_t /*model_outputs*/, int64_t ignore_index) const override {
    return [of_classes = Task::criterion(loss, 1, ignore_index)](const std::vector<Logits>& outputs,
                                                                 const Tensor& labels) {
      return of_classes({outputs[0]}, labels) + mean(pow(outputs[1].full_size() - one_hot(labels, 1), 2));
    };
  }

  void score(const cv::Mat& label, const Prediction& prediction, ScoreSheet& sheet) const override {
    Task::score(label, prediction, sheet);
    const cv::Mat found = cv::Mat(prediction.outputs[1].to_vector(), true).reshape(1, label.rows) > 0.5;
    sheet.add_to_score("first_is_right", cv::countNonZero(found == (label == 0)), static_cast<double>(label.total()));
  }
};

const Register<SegmentationModel, TwoHeads> kModel("TwoHeads", "", {Option("num_classes", Option::Type::Integer, "")});
const Register<Task, WithFirstClass> kTask("WithFirstClass", "", {Option("num_classes", Option::Type::Integer, "")});

TEST(Task, WithTwoOutputsTrainsScoresWritesAndExports) {
  const TempDir dir;
  write_demo_dataset(dir / "data", 8, 2);
  const JobOptions job{.config = source_path("configs/demo.yml"),
                       .opts = {"model={type: TwoHeads}", "loss={types: [{type: CrossEntropyLoss}], coef: [1]}",
                                "test_config.task={type: WithFirstClass}", "train_dataset.dataset_root=" + dir / "data",
                                "val_dataset.dataset_root=" + dir / "data"},
                       .device = "cpu"};
  train(job, {.save_dir = dir / "run", .iters = 100, .learning_rate = 0.1});
  const Scores scores = evaluate(job, {.model_path = dir / "run"});
  EXPECT_GT(scores.of_task.at("first_is_right"), 0.9);

  Job running({.device = "cpu"});
  const Model model = running.load(find_model_files(dir / "run"), running.start_device());
  const std::string image = dir / "data/images/val_000.png";
  infer_files(model, {}, {.images = {image}, .save_dir = dir / "result"});
  const Size2 size = plane_of(read_image(image));
  const std::string written = read_file(dir / "result/first/val_000.npy");
  const Tensor pixels = cast(stack_images({read_image(image)}), DType::Float32) / 127.5F - 1;
  const std::vector<float> expected = (*model.network)(pixels)[1].full_size().to_vector();
  std::vector<float> found(size.area());
  std::memcpy(found.data(), &written.at(written.size() - size.area() * sizeof(float)), size.area() * sizeof(float));
  EXPECT_THAT(found, testing::Pointwise(testing::FloatNear(1e-4), expected));

#ifdef DYSEG_HAS_ONNX
  export_onnx({.device = "cpu"}, dir / "run", dir / "a.onnx");
  EXPECT_THAT(read_file(dir / "a.onnx"), testing::AllOf(testing::HasSubstr("logits"), testing::HasSubstr("first")));
#endif
}

}  // namespace
}  // namespace dyseg::test

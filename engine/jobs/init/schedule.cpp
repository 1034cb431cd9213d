#include <dyseg/engine/eval/threshold_sample.h>
#include <dyseg/engine/infer/segmenter.h>
#include <dyseg/engine/jobs/init/schedule.h>
#include <dyseg/engine/jobs/job.h>
#include <dyseg/engine/train/train_plan.h>
#include <dyseg/engine/train/train_step.h>

namespace dyseg {
namespace {

/// After the first calls, which prepare much and meet fresh memory.
double mean_seconds(Device device, double budget, const std::function<void()>& work) {
  for (int i = 0; i < (device == Device::cpu() ? 2 : ForwardPass::kRunsToSettle); ++i) work();
  synchronize(device);
  const Stopwatch clock;
  double calls = 0;
  do {
    throw_if_cancelled();
    work();
    synchronize(device);
    ++calls;
  } while (clock.seconds() < budget);
  return clock.seconds() / calls;
}

/// It asks for what an evaluation would.
class Discarder : public Receiver {
 public:
  explicit Discarder(bool needs_logits) : needs_logits_(needs_logits) {}
  bool wants_logits() const override { return needs_logits_; }
  void take(const Box& /*box*/, const Tensor& /*labels*/, const Tensor& /*logits*/) override {}

 private:
  bool needs_logits_;
};

double seconds_for_a_pixel(const Model& model, Size2 size, double budget) {
  constexpr int64_t kLongestSide = 512;
  constexpr double kOfReadingAndScoring = 0.25e-6;
  const Size2 part = (Box::of(size) & Box::of(kLongestSide)).size();
  const cv::Mat pixels = cv::Mat::zeros(to_cv(part), CV_8UC(static_cast<int>(model.network->in_channels())));
  const InferenceOptions options(model.card.test_config);
  model.network->set_training(false);
  Segmenter segmenter(model, options);
  const auto segment = [&] {
    segmenter.segment({"an image", {part, pixels.type()}, pixels},
                      [&] { return std::make_unique<Discarder>(options.tune_thresholds); });
  };
  return mean_seconds(model.device, budget, segment) / static_cast<double>(part.area()) + kOfReadingAndScoring;
}

}  // namespace

Pace Pace::of(const JobOptions& job, Size2 val_size, double val_area, double seconds) {
  constexpr double kOfLoadingAndSaving = 1;
  const RandomKey key(0);
  Job running(job);
  const Config& config = running.config();
  const Model model(ModelCard::from_config(config), running.start_device_for_config());
  const DataCheck check(config, {kTrainSet}, true);
  check.require_sound();
  Pace pace{kOfLoadingAndSaving, 0, 0};
  {
    const TrainPlan plan = plan_training(config, model.card, check, model.device, running.workers());
    TrainStep step(config, model, *check[kTrainSet].dataset, check[kTrainSet].survey.class_weights());
    step.initialize(key);
    step.recompute(plan.recomputed);
    Loader loader(open_streams(step, check, config.images_per_step(), key), 0, INT32_MAX, running.workers());
    int64_t index = 0;
    pace.step =
        mean_seconds(model.device, seconds, [&] { step.run(loader.next(), index++ % config.count("iters"), key); });
  }
  if (InferenceOptions(model.card.test_config).tune_thresholds) val_area += pixels_joining(val_area);
  pace.validation = val_area * seconds_for_a_pixel(model, val_size, seconds / 8);
  return pace;
}

RunLength RunLength::of(int64_t iterations, const Pace& pace, std::optional<double> minutes) {
  constexpr double kShareOfValidation = 0.1, kFewestValidations = 2, kMostValidations = 10;
  constexpr int64_t kFewestSteps = 10;
  const double seconds = minutes ? *minutes * 60 : static_cast<double>(iterations) * pace.step;
  const double count =
      std::clamp(std::floor(kShareOfValidation * seconds / pace.validation), kFewestValidations, kMostValidations);
  const double besides = pace.start + count * pace.validation;
  if (minutes) iterations = static_cast<int64_t>(std::min((seconds - besides) / pace.step, 1e9));
  if (iterations < kFewestSteps)
    throw InputError("--minutes {} is too short: {} steps and two validations take {:.2f}", minutes.value_or(0),
                     kFewestSteps, (besides + kFewestSteps * pace.step) / 60);
  return {iterations, static_cast<int64_t>(std::ceil(static_cast<double>(iterations) / count)),
          (besides + static_cast<double>(iterations) * pace.step) / 60};
}

}  // namespace dyseg

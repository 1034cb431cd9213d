#include <algorithm>

#include <dyseg/data/prefetcher.h>
#include <dyseg/engine/evaluator.h>
#include <dyseg/engine/progress.h>
#include <dyseg/framework/log.h>

namespace dyseg {
namespace {

class EvaluationMode {
 public:
  explicit EvaluationMode(Module& module) : module_(module), was_training_(module.training()) {
    module.set_training(false);
  }
  ~EvaluationMode() { module_.set_training(was_training_); }
  EvaluationMode(const EvaluationMode&) = delete;
  EvaluationMode& operator=(const EvaluationMode&) = delete;

 private:
  Module& module_;
  bool was_training_;
};

std::span<const uint16_t> pixels_of(const cv::Mat& ids) { return {ids.ptr<uint16_t>(), ids.total()}; }

}  // namespace

Metrics evaluate(const Model& model, const Dataset& dataset, const InferenceOptions& options, int workers) {
  constexpr int kMostWorkers = 2;  // Each holds a whole image, and validation images can be large.
  log_info("Start evaluating (total_samples: {0}, total_iters: {0})...", dataset.size());
  const EvaluationMode mode(*model.network);
  ConfusionMatrix confusion(model.card.class_names, dataset.facts().ignore_index);
  Prefetcher<Sample> samples(0, dataset.size(), std::min(workers, kMostWorkers),
                             [&](int64_t i) { return dataset.load_for_evaluation(i); });
  Progress progress("eval", dataset.size());
  for (int64_t i = 0; i < dataset.size(); ++i) {
    const Sample sample = samples.next();
    try {
      confusion.add_image(pixels_of(sample.label), pixels_of(to_class_ids(predict_logits(model, sample, options))));
    } catch (const OutOfMemory& error) {
      throw OutOfMemory("{} ({} x {}): {}", dataset.files(i).image, sample.label.cols, sample.label.rows, error.what());
    }
    progress.update(i + 1);
  }
  return confusion.metrics();
}

}  // namespace dyseg

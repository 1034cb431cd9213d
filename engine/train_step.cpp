#include <dyseg/engine/progress.h>
#include <dyseg/engine/train_step.h>
#include <dyseg/framework/registry.h>

namespace dyseg {
namespace {

std::shared_ptr<Schedule> build_schedule(const Config& config) {
  Value implied = Value::map();
  implied.set("iters", Value::integer(config.count("iters")));
  return build<Schedule>(config.require("lr_scheduler"), implied);
}

}  // namespace

SupervisedStep::SupervisedStep(const Config& config, const Model& model)
    : model_(model),
      parameters_(model.network->parameters()),
      batch_size_(config["batch_size"].is_null() ? 1 : config.count("batch_size")),
      dataset_(build_dataset(config.require("train_dataset"))),
      feed_(dataset_->transforms(), dataset_->facts().channels, model.device),
      criterion_(config.require("loss"), model.network->output_count(), dataset_->facts().num_classes,
                 dataset_->facts().ignore_index),
      optimizer_(build<Optimizer>(config.require("optimizer"))),
      schedule_(build_schedule(config)) {}

void SupervisedStep::start(int64_t begin, int64_t end, RandomKey key, int workers) {
  layer_key_ = key.derive("layers");
  loader_.emplace(Batches(dataset_, batch_size_, key.derive("data")), begin, end, workers);
}

StepResult SupervisedStep::run(int64_t step) {
  DYSEG_CHECK(loader_.has_value(), "the step has not been started");
  const Stopwatch reading;
  const Batch batch = loader_->next();
  const double reader_seconds = reading.seconds();

  seed_layers({layer_key_.derive(step)});
  const Tensor labels = batch.labels.to(model_.device);
  const Tensor loss = criterion_((*model_.network)(feed_(batch.images)), labels);
  loss.backward();
  const double rate = schedule_->rate(step);
  optimizer_->step(parameters_, rate);
  for (const auto& [name, parameter] : parameters_) parameter.clear_grad();
  return {loss.detach(), rate, reader_seconds};
}

}  // namespace dyseg

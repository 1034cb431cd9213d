#include <dyseg/engine/train_step.h>
#include <dyseg/framework/gradient_sum.h>
#include <dyseg/framework/log.h>
#include <dyseg/framework/ranks.h>
#include <dyseg/framework/registry.h>
#include <dyseg/framework/text.h>

namespace dyseg {
namespace {

std::shared_ptr<Schedule> build_schedule(const Config& config) {
  Value implied = Value::map();
  implied.set("iters", Value::integer(config.count("iters")));
  return build<Schedule>(config.require("lr_scheduler"), implied);
}

std::vector<double> weights_by_name(const Value& given, const std::vector<std::string>& names) {
  std::vector<double> weights(names.size(), 1);
  for (const Value& entry : given.as_map()) {
    const auto found = std::find(names.begin(), names.end(), entry.key());
    if (found == names.end())
      entry.fail("there is no such class.{} The classes are {}.", suggest(entry.key(), names), join(names, 30));
    weights[found - names.begin()] = entry.as_number();
  }
  return weights;
}

/// Turns each `weight: auto` and each `weight: {class name: number}` into a list.
Value with_weight_lists(Value loss, const Model& model, const std::vector<double>& automatic) {
  for (Value& child : loss.children()) {
    const bool is_auto = child.key() == "weight" && child.kind() == Value::Kind::Scalar && child.as_text() == "auto";
    const bool by_name = child.key() == "weight" && child.kind() == Value::Kind::Map;
    Value resolved = is_auto   ? Value::numbers(automatic)
                     : by_name ? Value::numbers(weights_by_name(child, model.card.class_names))
                               : with_weight_lists(child, model, automatic);
    if (is_auto && model.device != Device::meta()) log_info("weight: auto stands for {}", resolved.to_json());
    resolved.set_origin(child.origin());
    child.replace(resolved);
  }
  return loss;
}

}  // namespace

int64_t batch_size_of(const Config& config) { return config["batch_size"].is_null() ? 1 : config.count("batch_size"); }

SupervisedStep::SupervisedStep(const Config& config, const Model& model, const Dataset& dataset,
                               const std::vector<double>& automatic_weights)
    : model_(model),
      parameters_(model.network->parameters()),
      feed_(dataset.transforms(), dataset.facts().channels, model.device),
      criterion_(with_weight_lists(config.require("loss"), model, automatic_weights), model.network->output_count(),
                 dataset.facts().num_classes, dataset.facts().ignore_index),
      optimizer_(build<Optimizer>(config.require("optimizer"))),
      schedule_(build_schedule(config)),
      guard_(model.device) {}

StepResult SupervisedStep::run(const Batch& batch, int64_t step, RandomKey key) {
  // Also after a failure, so that there is room to save a checkpoint.
  const std::shared_ptr<void> clears_gradients(nullptr, [this](void* /*nothing*/) {
    for (const auto& [name, parameter] : parameters_) parameter.clear_grad();
  });
  const GlobalBatch global_batch;
  seed_layers({key.derive("layers").derive(step), rank() * batch.images.size(0)});
  const Tensor labels = batch.labels.to(model_.device);
  const Tensor loss = criterion_((*model_.network)(feed_(batch.images)), labels);
  guard_.watch(loss, step);
  backward_over_ranks(loss, parameters_);
  const double rate = schedule_->rate(step);
  optimizer_->step(parameters_, rate, &guard_);
  return {loss.detach(), rate};
}

}  // namespace dyseg

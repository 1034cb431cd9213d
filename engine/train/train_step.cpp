#include <dyseg/engine/train/train_step.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/registry.h>
#include <dyseg/framework/scopes.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

/// What a Replay takes of a batch, in this order.
constexpr std::array kBatchFields{&Batch::images, &Batch::labels, &Batch::strong_images};

class Supervised : public Method {
 public:
  Tensor find_gradients(const StepContext& context, Figures& /*figures*/) override {
    Tensor loss = context.criterion(context.model(context.labeled.images), context.labeled.labels);
    context.segmenter.finish_backward(loss);
    return loss;
  }
};

std::shared_ptr<Method> build_method(const Config& config, const Task& task, const DatasetFacts& facts) {
  Value block = config["semi_supervised"];
  if (block.is_null()) return std::make_shared<Supervised>();
  if (!task.needs_only_largest())
    block.fail("its methods take one class for each pixel, so it cannot go with use_multilabel or another task");
  for (const auto& [key, number] : {std::pair("num_classes", facts.num_classes),
                                    {"ignore_index", facts.ignore_index},
                                    {"iters", config.count("iters")}}) {
    if (!block[key].is_null()) block[key].fail("the job sets this. Leave it out.");
    if (block.kind() == Value::Kind::Map) block.set(key, Value::integer(number));
  }
  return build<Method>(block);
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

TrainStep::TrainStep(const Config& config, const Model& model, const DatasetFacts& facts, const Transforms& transforms,
                     const std::vector<double>& automatic_weights)
    : model_(model),
      parts_(config.accumulated_batches()),
      feed_(transforms, facts.channels, model.device),
      criterion_(model.task->criterion(with_weight_lists(config.require("loss"), model, automatic_weights),
                                       model.network->output_count(), facts.ignore_index)),
      segmenter_(model.network, config.require("optimizer"), config.require("lr_scheduler"), config.count("iters")),
      freezing_(config["freeze"], *model.network),
      method_(build_method(config, *model.task, facts)),
      guard_(model.device),
      replay_(model.device, "The training step", Replay::Scope::OfAllRanks) {
  method_->prepare(model, transforms.final_normalization(facts.channels));
  method_->follow(model, !config["use_ema"].is_null() && config["use_ema"].as_boolean());
}

std::vector<Trainee*> TrainStep::trainees() {
  std::vector<Trainee*> all = method_->own_trainees();
  all.insert(all.begin(), &segmenter_);
  return all;
}

void TrainStep::log_remarks() {
  if (const std::string frozen = freezing_.describe(); !frozen.empty()) log_info("{}", frozen);
  for (const Trainee* trainee : trainees()) {
    for (const std::string& warning : trainee->warnings()) log_warning("{}", warning);
  }
}

std::vector<Stream> TrainStep::streams() const {
  std::vector<Stream> all = method_->more_streams();
  all.insert(all.begin(), {"data", Stream::Source::Labeled});
  return all;
}

std::vector<Module*> TrainStep::networks() const {
  std::vector<Module*> all{model_.network.get()};
  for (const Trainee* trainee : method_->own_trainees()) all.push_back(&trainee->network());
  return all;
}

void TrainStep::initialize(RandomKey key) const {
  for (Module* network : networks()) network->initialize(model_.device, key.derive("weights"));
  method_->restart_average();
}

NamedTensors TrainStep::state() const {
  NamedTensors state = segmenter_.optimizer_state();
  state.merge(method_->state());
  return state;
}

void TrainStep::load_state(NamedTensors state) {
  release_caches();
  method_->take_state(state);
  segmenter_.load_optimizer_state(std::move(state));
}

StepResult TrainStep::run(const std::vector<Batch>& batches, int64_t step, RandomKey key) {
  const std::vector<Stream> sources = streams();
  Tensors inputs;
  for (size_t i = 0; i < sources.size(); ++i) {
    Batch batch = batches.at(i);
    if (sources[i].source == Stream::Source::OnlyLabels) batch.images = {};
    if (!sources[i].strong) batch.strong_images = {};
    for (const auto field : kBatchFields) inputs.push_back(batch.*field);
  }
  step_ = step;
  key_ = key.derive("method").derive(step);
  seed_layers({key.derive("layers").derive(step), rank() * batches[0].images.size(0) / parts_});
  const int variant = 2 * method_->phase_of(step) + (freezing_.prepare(step) ? 1 : 0);
  const Tensors outputs = replay_.run(inputs, variant, [this](const Tensors& given) { return work_on(given); });
  method_->finish_step(step);
  StepResult result{outputs[0], segmenter_.rate(step), {}};
  for (size_t i = 1; i < outputs.size(); ++i) result.figures.emplace_back(figure_names_[i - 1], outputs[i]);
  return result;
}

Tensors TrainStep::work_on(const Tensors& batches) {
  const std::vector<Trainee*> trained = trainees();
  // Also after a failure, so that there is room to save a checkpoint.
  const AtScopeEnd clears_gradients([&] {
    for (const Trainee* trainee : trained) trainee->clear_gradients();
  });
  const GlobalBatch global_batch;
  Tensors outputs;
  for (int64_t part = 0; part < parts_; ++part) {
    for (Trainee* trainee : trained) trainee->start_part(part, parts_);
    Tensors own = work_on_part(batches, part);
    for (size_t i = 0; i < own.size() && parts_ > 1; ++i) {
      own[i] = own[i] / static_cast<float>(parts_);
      if (part > 0) own[i] = own[i] + outputs[i];
    }
    outputs = std::move(own);
  }
  const auto live_step = [this] { return step_; };
  guard_.watch(outputs[0], live_step);
  for (Trainee* trainee : trained) trainee->update(live_step, guard_);
  return outputs;
}

Tensors TrainStep::work_on_part(const Tensors& batches, int64_t part) {
  const auto part_of = [&](const Tensor& all) {
    if (parts_ == 1 || !all.defined()) return all;
    return all.elements(part * all.count() / parts_, all.shape().with(0, all.size(0) / parts_));
  };
  std::vector<Batch> more(batches.size() / kBatchFields.size());
  for (size_t i = 0; i < batches.size(); ++i) {
    const auto field = kBatchFields[i % kBatchFields.size()];
    const Tensor own = part_of(batches[i]);
    more[i / kBatchFields.size()].*field = field == &Batch::labels || !own.defined() ? own : feed_(own);
  }
  const Batch labeled = more.front();
  more.erase(more.begin());
  Recompute recomputing(recomputed_);
  const StepContext context{method_->phase_of(step_),
                            [this] { return step_; },
                            [this, part] { return part == 0 ? key_ : key_.derive(part); },
                            *model_.network,
                            segmenter_,
                            criterion_,
                            guard_,
                            labeled,
                            more};
  Figures figures;
  Tensors outputs{method_->find_gradients(context, figures).detach()};
  op_costs_ = recomputing.costs();
  figure_names_.clear();
  for (const auto& [name, figure] : figures) {
    figure_names_.push_back(name);
    outputs.push_back(figure.detach());
  }
  return outputs;
}

void require_fit_for_stream(const Stream& stream, const Transforms& unlabeled, const Transforms& labeled,
                            int64_t channels) {
  if (stream.strong) unlabeled.require_late_normalization(channels);
  if (unlabeled.final_normalization(channels) != labeled.final_normalization(channels))
    throw InputError("the transforms of unlabeled_dataset must end in the same Normalize as those of train_dataset");
}

std::vector<Batches> open_streams(const TrainStep& step, const DataCheck& data, int64_t batch_size, RandomKey key) {
  std::vector<Batches> opened;
  for (const Stream& stream : step.streams())
    opened.emplace_back(data[stream.dataset_key()].dataset, batch_size, key.derive(stream.name), stream.strong,
                        stream.strong_view, data[stream.dataset_key()].survey.sampling);
  return opened;
}

}  // namespace dyseg

#include <dyseg/engine/train/train_step.h>
#include <dyseg/engine/weights/weight_loading.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/registry.h>
#include <dyseg/framework/support/at_scope_end.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>
#include <dyseg/models/segmenters/discriminator.h>

namespace dyseg {
namespace {

class Supervised : public Method {
 public:
  Tensor find_gradients(const StepContext& context, Figures& /*figures*/) override {
    Tensor loss = context.criterion(context.model(context.labeled.images), context.labeled.labels);
    context.segmenter.finish_backward(loss);
    return loss;
  }
};

std::shared_ptr<Method> build_method(const Config& config, const DatasetFacts& facts) {
  Value block = config["semi_supervised"];
  if (block.is_null()) return std::make_shared<Supervised>();
  if (facts.coding.overlaps())
    block.fail("its pseudo-labels have one class for each pixel, so it cannot go with use_multilabel");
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

/// With the multiplier that an STDC backbone has of its own.
Value optimizer_of(const Config& config) {
  Value optimizer = config.require("optimizer");
  const Value& own = config["model"]["backbone"]["relative_lr"];
  if (own.is_null() || optimizer.kind() != Value::Kind::Map) return optimizer;
  const Value& other = optimizer["backbone_lr_mult"];
  optimizer.set("backbone_lr_mult", Value::number(own.as_number() * (other.is_null() ? 1 : other.as_number())));
  return optimizer;
}

}  // namespace

TrainStep::TrainStep(const Config& config, const Model& model, const DatasetFacts& facts, const Transforms& transforms,
                     const std::vector<double>& automatic_weights)
    : model_(model),
      parts_(config.accumulated_batches()),
      feed_(transforms, facts.channels, model.device),
      criterion_(with_weight_lists(config.require("loss"), model, automatic_weights), model.network->output_count(),
                 facts.num_classes, facts.ignore_index),
      segmenter_(model.network, optimizer_of(config), config.require("lr_scheduler"), config.count("iters")),
      method_(build_method(config, facts)),
      guard_(model.device),
      replay_(model.device, "The training step", Replay::Scope::OfAllRanks) {
  constexpr double kDecayOfPaddleSeg = 0.999;
  if (method_->teacher_decay() || (!config["use_ema"].is_null() && config["use_ema"].as_boolean()))
    average_ = std::make_unique<WeightAverage>(model, method_->teacher_decay().value_or(kDecayOfPaddleSeg));
}

void TrainStep::log_warnings() const {
  for (const Trainee* trainee : {&segmenter_, static_cast<const Trainee*>(method_->adversary())}) {
    if (trainee == nullptr) continue;
    for (const std::string& warning : trainee->warnings()) log_warning("{}", warning);
  }
}

std::vector<Stream> TrainStep::streams() const {
  std::vector<Stream> all = method_->more_streams();
  all.insert(all.begin(), {"data", Stream::Source::Labeled});
  return all;
}

std::vector<Module*> TrainStep::networks() const {
  if (method_->adversary() == nullptr) return {model_.network.get()};
  return {model_.network.get(), &method_->adversary()->network()};
}

void TrainStep::initialize(RandomKey key) const {
  for (Module* network : networks()) network->initialize(model_.device, key.derive("weights"));
  if (average_) average_->restart();
}

NamedTensors TrainStep::state() const {
  NamedTensors state = segmenter_.optimizer_state();
  if (const Trainee* adversary = method_->adversary()) {
    state.merge(adversary->network().state());
    state.merge(adversary->optimizer_state());
  }
  return state;
}

void TrainStep::load_state(NamedTensors state) {
  rest();
  NamedTensors adversarial;
  for (auto entry = state.lower_bound(Discriminator::kPrefix);
       entry != state.end() && entry->first.starts_with(Discriminator::kPrefix);)
    adversarial.insert(state.extract(entry++));
  Trainee* adversary = method_->adversary();
  if (adversarial.empty() != (adversary == nullptr)) {
    throw InputError(
        "the checkpoint has {} discriminator, unlike the job. To start a new run from its weights, set "
        "model.pretrained.",
        adversarial.empty() ? "no" : "a");
  }
  segmenter_.load_optimizer_state(std::move(state));
  if (adversary == nullptr) return;
  NamedTensors weights;
  for (const auto& [name, tensor] : adversary->network().state()) weights.insert(adversarial.extract(name));
  load_strictly(adversary->network(), std::move(weights), model_.device, "the discriminator");
  adversary->load_optimizer_state(std::move(adversarial));
}

StepResult TrainStep::run(const std::vector<Batch>& batches, int64_t step, RandomKey key) {
  const std::vector<Stream> sources = streams();
  Replay::Tensors inputs;
  for (size_t i = 0; i < sources.size(); ++i) {
    const Batch& batch = batches.at(i);
    inputs.insert(inputs.end(), {sources[i].source == Stream::Source::OnlyLabels ? Tensor() : batch.images,
                                 batch.labels, sources[i].strong ? batch.strong_images : Tensor()});
  }
  step_ = step;
  key_ = key.derive("method").derive(step);
  seed_layers({key.derive("layers").derive(step), rank() * batches[0].images.size(0) / parts_});
  const Replay::Tensors outputs =
      replay_.run(inputs, method_->phase_of(step), [this](const Replay::Tensors& given) { return work_on(given); });
  // PaddleSeg's average counts the first values too. A teacher's does not.
  if (average_) average_->update(step + (method_->teacher_decay() ? 1 : 2));
  StepResult result{outputs[0], segmenter_.rate(step), {}};
  for (size_t i = 1; i < outputs.size(); ++i) result.figures.emplace_back(figure_names_[i - 1], outputs[i]);
  return result;
}

Replay::Tensors TrainStep::work_on(const Replay::Tensors& batches) {
  std::vector<Trainee*> trainees{&segmenter_};
  if (method_->adversary() != nullptr) trainees.push_back(method_->adversary());
  // Also after a failure, so that there is room to save a checkpoint.
  const AtScopeEnd clears_gradients([&] {
    for (const Trainee* trainee : trainees) trainee->clear_gradients();
  });
  const GlobalBatch global_batch;
  Replay::Tensors outputs;
  for (int64_t part = 0; part < parts_; ++part) {
    for (Trainee* trainee : trainees) trainee->start_part(part, parts_);
    Replay::Tensors own = work_on_part(batches, part);
    for (size_t i = 0; i < own.size() && parts_ > 1; ++i) {
      own[i] = own[i] / static_cast<float>(parts_);
      if (part > 0) own[i] = own[i] + outputs[i];
    }
    outputs = std::move(own);
  }
  const auto live_step = [this] { return step_; };
  guard_.watch(outputs[0], live_step);
  for (Trainee* trainee : trainees) trainee->update(live_step, guard_);
  return outputs;
}

Replay::Tensors TrainStep::work_on_part(const Replay::Tensors& batches, int64_t part) {
  const auto part_of = [&](const Tensor& all) {
    if (parts_ == 1 || !all.defined()) return all;
    return all.elements(part * all.count() / parts_, all.shape().with(0, all.size(0) / parts_));
  };
  const auto fed = [&](const Tensor& pixels) { return pixels.defined() ? feed_(part_of(pixels)) : pixels; };
  const auto batch_at = [&](size_t i) { return Batch{fed(batches[i]), part_of(batches[i + 1]), fed(batches[i + 2])}; };
  const Batch labeled = batch_at(0);
  std::vector<Batch> more;
  for (size_t i = 3; i < batches.size(); i += 3) more.push_back(batch_at(i));

  Recompute recomputing(recomputed_);
  const StepContext context{method_->phase_of(step_),
                            [this] { return step_; },
                            [this, part] { return part == 0 ? key_ : key_.derive(part); },
                            *model_.network,
                            segmenter_,
                            criterion_,
                            guard_,
                            labeled,
                            more,
                            method_->teacher_decay() ? average_->model().network.get() : nullptr};
  Figures figures;
  Replay::Tensors outputs{method_->find_gradients(context, figures).detach()};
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
                        stream.strong_view);
  return opened;
}

}  // namespace dyseg

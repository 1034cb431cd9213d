#include <algorithm>

#include <dyseg/framework/graph/node.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/graph/trace.h>
#include <dyseg/framework/memory/tensor_impl.h>
#include <dyseg/framework/op.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/thread_modes.h>

namespace dyseg {

namespace {

Remake remake_if_chosen(const Op& op, const Tensor& output) {
  if (modes().recompute == nullptr) return nullptr;
  const OpCall call = op.call(output);
  if (call.op == nullptr || call.op->cost == nullptr || !modes().recompute->takes(call.op->cost(call))) return nullptr;
  std::vector<Saved> saved;
  for (const Tensor& input : op.inputs()) saved.push_back(save_if(input.defined(), input));
  return [call, saved] {
    Tensors inputs(saved.size());
    for (size_t i = 0; i < saved.size(); ++i) inputs[i] = call.has(i) ? saved[i].get() : Tensor();
    return call.op->run(inputs, call.attributes);
  };
}

void warn_of_lost_gradients(const Tensors& inputs) {
  static std::atomic<bool> has_warned = false;
  for (const Tensor& input : inputs) {
    if (!input.defined() || !input.impl().has_left_graph || has_warned.exchange(true)) continue;
    log_warning(
        "{}: an input came through clone(), to() or elements(), so no gradient passes to the ops before it. Use "
        "slice() or reshape() to keep the gradient, or detach() if this is meant.",
        Context::current().describe());
  }
}

}  // namespace

NoGrad::NoGrad() { ++modes().no_grad; }
NoGrad::~NoGrad() { --modes().no_grad; }
bool NoGrad::active() { return modes().no_grad > 0; }

PlainOps::PlainOps() { ++modes().plain_ops; }
PlainOps::~PlainOps() { --modes().plain_ops; }
bool PlainOps::active() { return modes().plain_ops > 0; }

Recompute::Recompute(Choice choice) : choice_(choice), outer_(std::exchange(modes().recompute, this)) {}
Recompute::~Recompute() { modes().recompute = outer_; }

bool Recompute::takes(int64_t cost) {
  costs_.push_back(cost);
  return cost < choice_.cost || (cost == choice_.cost && choice_.count-- > 0);
}

/// All who saved a tensor share its recipe, so it is remade once, and lives until the last of them has run.
struct Recipe {
  Remake remake;
  uint64_t version;
  Tensor value = {};
};

Saved::Saved(const Tensor& tensor) : recipe_(tensor.impl().recipe), version_(tensor.impl().storage->version) {
  if (recipe_ && recipe_->version == version_) return;
  recipe_ = nullptr;
  tensor_ = tensor.detach();
}

const Tensor& Saved::get() const {
  if (recipe_) {
    if (!recipe_->value.defined()) recipe_->value = recipe_->remake();
    recipe_->remake = nullptr;
    return recipe_->value;
  }
  DYSEG_CHECK(tensor_.impl().storage->version == version_,
              "backward needs a tensor {} that was overwritten after the forward pass. "
              "Call backward before the optimiser steps, or write to a clone.",
              tensor_.shape());
  return tensor_;
}

Op::Op(const char* name, std::vector<Tensor> inputs, std::vector<Attribute> attributes)
    : name_(name),
      scope_({name, Context::current().layer}),
      inputs_(std::move(inputs)),
      attributes_(std::move(attributes)) {
  DYSEG_CHECK(!inputs_.empty() && inputs_[0].defined(), "the first input is missing");
  const Device device = inputs_[0].device();
  for (size_t i = 1; i < inputs_.size(); ++i) {
    if (!inputs_[i].defined()) continue;
    const Device other = inputs_[i].device();
    DYSEG_CHECK(other == device, "input 0 is on {}, but input {} is on {}.{}", device.name(), i, other.name(),
                other == Device::meta() ? " Give the module values with initialize() or load()." : "");
  }
  tracing::note_start(*this);
}

Op::Op(const OpDescription& description, std::vector<Tensor> inputs, std::vector<Attribute> attributes)
    : Op(description.name, std::move(inputs), std::move(attributes)) {
  description_ = &description;
}

OpCall Op::call(const Tensor& output) const {
  OpCall made{description_, {}, output.shape(), {attributes_.begin(), attributes_.end()}};
  for (const Tensor& input : inputs_) made.inputs.push_back(input.defined() ? input.shape() : Shape{0});
  return made;
}

Tensor Op::record(Tensor output, Backward backward, Remake remake) const {
  if (backward && !NoGrad::active()) warn_of_lost_gradients(inputs_);
  const auto needs_grad = [](const Tensor& input) { return input.defined() && input.requires_grad(); };
  if (backward && !NoGrad::active() && std::any_of(inputs_.begin(), inputs_.end(), needs_grad)) {
    if (!remake) remake = remake_if_chosen(*this, output);
    output = output.detach();  // An op may return one of its inputs, whose history must stay.
    output.impl().producer = std::make_shared<Node>(inputs_, std::move(backward));
    if (remake)
      output.impl().recipe = std::make_shared<Recipe>(Recipe{std::move(remake), output.impl().storage->version});
  }
  output.impl().has_left_graph = false;
  tracing::note_result(*this, output);
  if (modes().op_observer != nullptr) (*modes().op_observer)(*this, output);
  return output;
}

OpObserver::OpObserver(Callback callback)
    : callback_(std::move(callback)), outer_(std::exchange(modes().op_observer, &callback_)) {}

OpObserver::~OpObserver() { modes().op_observer = outer_; }

}  // namespace dyseg

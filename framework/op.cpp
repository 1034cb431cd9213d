#include <algorithm>

#include <dyseg/framework/graph/node.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/memory/tensor_impl.h>
#include <dyseg/framework/op.h>
#include <dyseg/framework/op_description.h>

namespace dyseg {

namespace {

thread_local Recompute* recomputing = nullptr;

RecomputeFunction recompute_if_chosen(const Op& op, const Tensor& output) {
  if (recomputing == nullptr) return nullptr;
  const OpCall call = op.call(output);
  if (call.op == nullptr || call.op->cost == nullptr || !recomputing->takes(call.op->cost(call))) return nullptr;
  std::vector<Saved> saved;
  for (const Tensor& input : op.inputs()) saved.push_back(save_if(input.defined(), input));
  return [call, saved] {
    Tensors inputs(saved.size());
    for (size_t i = 0; i < saved.size(); ++i) inputs[i] = call.has(i) ? saved[i].get() : Tensor();
    return call.op->run(inputs, call.attributes);
  };
}

}  // namespace

Recompute::Recompute(Choice choice) : choice_(choice), is_current_(recomputing, this) {}

bool Recompute::takes(int64_t cost) {
  costs_.push_back(cost);
  return cost < choice_.cost || (cost == choice_.cost && choice_.count-- > 0);
}

/// All who saved a tensor share its recomputation, so it is computed again once, and lives until the last of them has
/// run.
struct Recomputation {
  RecomputeFunction recompute;
  uint64_t version;
  Tensor value = {};
};

Saved::Saved(const Tensor& tensor)
    : recomputation_(tensor.impl().recomputation), version_(tensor.impl().storage->version) {
  if (recomputation_ && recomputation_->version == version_) return;
  recomputation_ = nullptr;
  tensor_ = tensor.detach();
}

const Tensor& Saved::get() const {
  if (recomputation_) {
    if (!recomputation_->value.defined()) recomputation_->value = recomputation_->recompute();
    recomputation_->recompute = nullptr;
    return recomputation_->value;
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
  Observer::notify(&Observer::on_op_start, *this);
  Observer::notify(&Observer::on_work_start);
}

Op::~Op() { Observer::notify(&Observer::on_work_end, Phase::Forward); }

Op::Op(const OpDescription& description, std::vector<Tensor> inputs, std::vector<Attribute> attributes)
    : Op(description.name, std::move(inputs), std::move(attributes)) {
  description_ = &description;
}

OpCall Op::call(const Tensor& output) const {
  OpCall made{description_, {}, output.shape(), {attributes_.begin(), attributes_.end()}};
  for (const Tensor& input : inputs_) made.inputs.push_back(input.defined() ? input.shape() : Shape{0});
  return made;
}

Tensor Op::record(Tensor output, Backward backward, RecomputeFunction recompute) const {
  // An op that is made of others keeps their history. One that wrote into a clone() of its input does not.
  const std::shared_ptr<Node> made_by = output.impl().producer;
  if (made_by && made_by->output_version != output.impl().storage->version) output = output.detach();
  const auto needs_grad = [](const Tensor& input) { return input.defined() && input.requires_grad(); };
  if (backward && !NoGrad::active() && std::any_of(inputs_.begin(), inputs_.end(), needs_grad)) {
    if (!recompute) recompute = recompute_if_chosen(*this, output);
    output = output.detach();  // An op may return one of its inputs, whose history must stay.
    output.impl().producer = std::make_shared<Node>(inputs_, std::move(backward));
    output.impl().producer->output_version = output.impl().storage->version;
    if (recompute)
      output.impl().recomputation =
          std::make_shared<Recomputation>(Recomputation{std::move(recompute), output.impl().storage->version});
  }
  Observer::notify(&Observer::on_op_result, *this, output);
  return output;
}

}  // namespace dyseg

#include <algorithm>

#include <dyseg/framework/graph/node.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/memory/tensor_impl.h>
#include <dyseg/framework/op.h>

namespace dyseg {
namespace {

thread_local int no_grad_depth = 0;
thread_local int plain_depth = 0;
thread_local const std::set<std::string>* recomputed_layers = nullptr;
thread_local const OpObserver::Callback* observer = nullptr;

}  // namespace

NoGrad::NoGrad() { ++no_grad_depth; }
NoGrad::~NoGrad() { --no_grad_depth; }
bool NoGrad::active() { return no_grad_depth > 0; }

PlainOps::PlainOps() { ++plain_depth; }
PlainOps::~PlainOps() { --plain_depth; }
bool PlainOps::active() { return plain_depth > 0; }

Recompute::Recompute(const std::set<std::string>& layers) : outer_(std::exchange(recomputed_layers, &layers)) {}
Recompute::~Recompute() { recomputed_layers = outer_; }
bool Recompute::wanted() {
  return recomputed_layers != nullptr && recomputed_layers->contains(Context::current().layer);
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
}

Tensor Op::record(Tensor output, Backward backward, Remake remake) const {
  const auto needs_grad = [](const Tensor& input) { return input.defined() && input.requires_grad(); };
  if (backward && !NoGrad::active() && std::any_of(inputs_.begin(), inputs_.end(), needs_grad)) {
    output = output.detach();  // An op may return one of its inputs, whose history must stay.
    output.impl().producer = std::make_shared<Node>(inputs_, std::move(backward));
    if (remake)
      output.impl().recipe = std::make_shared<Recipe>(Recipe{std::move(remake), output.impl().storage->version});
  }
  if (observer != nullptr) (*observer)(*this, output);
  return output;
}

OpObserver::OpObserver(Callback callback)
    : callback_(std::move(callback)), outer_(std::exchange(observer, &callback_)) {}

OpObserver::~OpObserver() { observer = outer_; }

}  // namespace dyseg

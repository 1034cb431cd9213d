#include <algorithm>

#include <dyseg/framework/launch.h>
#include <dyseg/framework/memory/tensor_impl.h>
#include <dyseg/framework/module.h>

namespace dyseg {
namespace {

/// Layers hold handles to their tensors, so new values go behind the handle.
void rebind(const Tensor& tensor, const Tensor& values) {
  tensor.impl().storage = values.impl().storage;
  tensor.clear_grad();
}

// Drawn on the host, so that every device starts from the same bits.
Tensor draw(const Shape& shape, Init init, RandomKey key, Device device) {
  if (init.deviation == 0 || device == Device::meta()) return full(shape, init.mean, device);
  const Tensor values = empty(shape, Device::cpu());
  for_each(Device::cpu(), values.count(), [out = values.mutable_data(), init, key](int64_t i) {
    out[i] = init.mean + init.deviation * key.normal(i);
  });
  return values.to(device);
}

}  // namespace

Module::~Module() {
  for (const auto& child : children_) child->parent_ = nullptr;
}

void Module::initialize(Device device, RandomKey key) {
  visit("", [&](const std::string& name, const Slot& slot) {
    rebind(slot.tensor, draw(slot.tensor.shape(), slot.init, key.derive(name), device));
  });
}

void Module::load(NamedTensors values, Device device) {
  const NamedTensors own = state();
  for (const auto& [name, value] : values) {
    DYSEG_CHECK(own.contains(name), "the module has no tensor '{}'", name);
    DYSEG_CHECK(own.at(name).shape() == value.shape(), "tensor '{}' is {} in the module, but the new value is {}", name,
                own.at(name).shape(), value.shape());
  }
  for (auto& [name, value] : values) {
    // Memory that the caller has let go of is taken over, so that a model is never held twice.
    const Tensor converted = cast(std::exchange(value, {}).detach().to(device), DType::Float32);
    rebind(own.at(name), shares_memory(converted) ? converted.clone() : converted);
  }
}

NamedTensors Module::parameters() const {
  NamedTensors tensors;
  visit("", [&](const std::string& name, const Slot& slot) {
    if (slot.is_parameter) tensors.emplace(name, slot.tensor);
  });
  return tensors;
}

NamedTensors Module::state() const {
  NamedTensors tensors;
  visit("", [&](const std::string& name, const Slot& slot) { tensors.emplace(name, slot.tensor); });
  return tensors;
}

std::map<std::string, double> Module::rate_factors() const {
  std::map<std::string, double> factors;
  for (const Slot& slot : slots_) factors[slot.name] = rate_factor_;
  for (const auto& child : children_) {
    for (const auto& [name, factor] : child->rate_factors())
      factors[child->name_.empty() ? name : child->name_ + "." + name] = rate_factor_ * factor;
  }
  return factors;
}

void Module::clear_grads() const {
  for (const auto& [name, parameter] : parameters()) parameter.clear_grad();
}

void Module::set_stop_gradient(bool stop) const {
  for (const auto& [name, parameter] : parameters()) parameter.set_stop_gradient(stop);
}

void Module::set_frozen(bool frozen) {
  Names all;
  visit("", [&](const std::string& name, const Slot& /*slot*/) { all.insert(name); });
  set_frozen(frozen, all);
}

void Module::set_frozen(bool frozen, const Names& tensors) {
  visit("", [&](const std::string& name, const Slot& slot) {
    if (!tensors.contains(name)) return;
    slot.is_frozen = frozen;
    if (slot.is_parameter) slot.tensor.set_stop_gradient(frozen);
  });
}

bool Module::is_frozen() const {
  return std::ranges::all_of(slots_, [](const Slot& slot) { return slot.is_frozen; });
}

void Module::exempt_from_decay(const Names& parameters) {
  visit("", [&](const std::string& name, const Slot& slot) { slot.is_undecayed |= parameters.contains(name); });
}

Module::Names Module::frozen_tensors() const { return names_with(&Slot::is_frozen); }
Module::Names Module::undecayed() const { return names_with(&Slot::is_undecayed); }

Module::Names Module::names_with(bool Slot::*mark) const {
  Names names;
  visit("", [&](const std::string& name, const Slot& slot) {
    if (slot.*mark) names.insert(name);
  });
  return names;
}

void Module::set_training(bool training) {
  training_ = training;
  for (const auto& child : children_) child->set_training(training);
}

std::string Module::path() const {
  const std::string above = parent_ == nullptr ? "" : parent_->path();
  return above.empty() || name_.empty() ? above + name_ : above + "." + name_;
}

Tensor Module::add_parameter(std::string name, const Shape& shape, Init init) {
  Tensor tensor = add_buffer(std::move(name), shape, init);
  tensor.set_stop_gradient(false);
  slots_.back().is_parameter = true;
  return tensor;
}

Tensor Module::add_buffer(std::string name, const Shape& shape, Init init) {
  require_unused(name);
  slots_.push_back({std::move(name), empty(shape, Device::meta()), init, false});
  return slots_.back().tensor;
}

void Module::attach(std::string name, std::shared_ptr<Module> child) {
  require_unused(name);
  DYSEG_CHECK(child->parent_ == nullptr, "module '{}' is already part of another, as '{}'", name, child->path());
  for (const Module* above = this; above != nullptr; above = above->parent_)
    DYSEG_CHECK(above != child.get(), "module '{}' would be a part of itself", name);
  child->name_ = std::move(name);
  child->parent_ = this;
  children_.push_back(std::move(child));
}

void Module::require_unused(const std::string& name) const {
  for (const auto& child : children_)
    DYSEG_CHECK(name.empty() || child->name_ != name, "the module already has a child '{}'", name);
  for (const Slot& slot : slots_) DYSEG_CHECK(slot.name != name, "the module already has a tensor '{}'", name);
}

void Module::visit(const std::string& prefix,
                   const std::function<void(const std::string&, const Slot&)>& visitor) const {
  for (const Slot& slot : slots_) visitor(prefix + slot.name, slot);
  for (const auto& child : children_)
    child->visit(child->name_.empty() ? prefix : prefix + child->name_ + ".", visitor);
}

}  // namespace dyseg

#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include <dyseg/framework/random.h>
#include <dyseg/framework/tensor.h>

namespace dyseg {

/// First values of a tensor: normal, or constant if the deviation is zero.
struct Init {
  float mean = 0;
  float deviation = 0;
};

/// A tree of named tensors; the names become the keys of weight files. A new module is on the meta device, so building
/// one costs nothing and it can run on shapes alone. initialize() or load() gives it values.
class Module {
 public:
  Module() = default;
  virtual ~Module();
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  /// Each tensor's values depend only on the key and its name.
  void initialize(Device device, RandomKey key);
  /// Copies in the named tensors, and leaves the module's others as they are. Throws on an unknown name or shape.
  void load(NamedTensors values, Device device);

  NamedTensors parameters() const;
  /// Parameters and buffers.
  NamedTensors state() const;
  /// Of each parameter: the product of what its modules multiply the learning rate by.
  std::map<std::string, double> rate_factors() const;
  void clear_grads() const;
  void set_stop_gradient(bool stop) const;

  using Names = std::set<std::string>;
  /// Training leaves frozen tensors as they are: parameters get no gradient, and a batch norm uses its running
  /// statistics.
  void set_frozen(bool frozen);
  void set_frozen(bool frozen, const Names& tensors);
  Names frozen_tensors() const;
  /// The parameters that get no weight decay.
  Names undecayed() const;

  /// A new module is in training mode.
  void set_training(bool training);
  bool training() const { return training_; }

  /// The dotted name from the root, such as "head.conv".
  std::string path() const;

 protected:
  /// The tensors of a child named "" stand directly under this module's name.
  template <class Child, class... Args>
  Child& add(const std::string& name, Args&&... args) {
    return adopt(name, std::make_shared<Child>(std::forward<Args>(args)...));
  }
  template <class Child>
  Child& adopt(const std::string& name, const std::shared_ptr<Child>& child) {
    attach(name, child);
    return *child;
  }
  Tensor add_parameter(std::string name, const Shape& shape, Init init);
  /// A tensor that is stored but not trained.
  Tensor add_buffer(std::string name, const Shape& shape, Init init);

  void set_rate_factor(double factor) { rate_factor_ = factor; }
  void exempt_from_decay(const Names& parameters);
  /// Whether all its own tensors are, its children aside.
  bool is_frozen() const;
  /// While the result lives, errors and observers name this layer.
  ContextScope enter() const { return ContextScope({nullptr, path()}); }

 private:
  struct Slot {
    std::string name;
    Tensor tensor;
    Init init;
    bool is_parameter;
    mutable bool is_frozen = false, is_undecayed = false;
  };

  void attach(std::string name, std::shared_ptr<Module> child);
  Names names_with(bool Slot::*mark) const;
  void require_unused(const std::string& name) const;
  void visit(const std::string& prefix, const std::function<void(const std::string&, const Slot&)>& visitor) const;

  std::string name_;
  const Module* parent_ = nullptr;
  std::vector<std::shared_ptr<Module>> children_;
  std::vector<Slot> slots_;
  bool training_ = true;
  double rate_factor_ = 1;
};

}  // namespace dyseg

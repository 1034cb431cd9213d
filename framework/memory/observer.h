// Tensors, ops and back ends report to one list of observers, and know none of them.
#pragma once

#include <functional>
#include <memory>

#include <dyseg/framework/tensor.h>

namespace dyseg {

class Op;
struct Storage;

enum class Phase { Forward, Gradients, Update };

/// While it lives, it hears what its thread does. The latest one hears first.
class Observer {
 public:
  Observer() : outer_(std::exchange(latest(), this)) {}
  virtual ~Observer() { latest() = outer_; }
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;

  template <class... Parameters, class... Arguments>
  static void notify(void (Observer::*event)(Parameters...), Arguments&&... arguments) {
    for (Observer* observer = latest(); observer != nullptr; observer = observer->outer_)
      (observer->*event)(arguments...);
  }
  /// The latest of that kind, or null.
  template <class Kind>
  static Kind* find() {
    Observer* observer = latest();
    while (observer != nullptr && dynamic_cast<Kind*>(observer) == nullptr) observer = observer->outer_;
    return static_cast<Kind*>(observer);
  }
  /// While the result lives, none hears anything.
  static ScopedValue<Observer*> pause() { return {latest(), nullptr}; }

  /// A tensor needs memory. An observer may supply that.
  virtual void on_allocating(Device /*device*/, size_t /*bytes*/, std::shared_ptr<Storage>& /*supplied*/) {}
  virtual void on_freed(const Storage& /*storage*/) {}
  virtual void on_address_taken(const Tensor& /*tensor*/, bool /*for_writing*/) {}

  // Values that no op has made.
  virtual void on_filled(const Tensor& /*tensor*/, float /*value*/) {}
  virtual void on_written(const Tensor& /*tensor*/, const std::function<Tensor()>& /*values*/) {}
  /// `copy` has the stored elements of `original` from `first` on.
  virtual void on_copied(const Tensor& /*copy*/, const Tensor& /*original*/, int64_t /*first*/) {}

  virtual void on_op_start(const Op& /*op*/) {}
  virtual void on_op_result(const Op& /*op*/, const Tensor& /*output*/) {}
  /// A backward pass has run the last op that uses a trainable leaf.
  virtual void on_gradient(const Tensor& /*leaf*/) {}
  // Around an op, a backward function or an update. They nest.
  virtual void on_work_start() {}
  virtual void on_work_end(Phase /*phase*/) {}
  /// Of a kind that a CUDA graph could not repeat. `deed` follows the op's name: "waits for the GPU".
  virtual void on_host_work(const char* /*deed*/) {}

 private:
  static Observer*& latest();

  Observer* outer_;
};

/// Reports the time that the result lives as work.
inline auto observed_work(Phase phase) {
  Observer::notify(&Observer::on_work_start);
  return AtScopeEnd([phase] { Observer::notify(&Observer::on_work_end, phase); });
}

}  // namespace dyseg

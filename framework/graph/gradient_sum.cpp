#include <set>

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/memory/tensor_impl.h>
#include <dyseg/framework/op.h>
#include <dyseg/framework/ranks/ranks.h>

namespace dyseg {
namespace {

/// A large gradient is summed where it lies. Small ones are packed together, because each message has a fixed cost.
class Buckets : Observer {
 public:
  explicit Buckets(Device device) : device_(device) {}

  void add(const Tensor& leaf) {
    if (!seen_.insert(&leaf.impl()).second) return;
    if (shares_memory(leaf.grad())) leaf.impl().grad = leaf.grad().clone();
    const Tensor& gradient = leaf.grad();
    if (gradient.count() >= kBucketFloats / 4) return start_sum(gradient);
    open_.parts.push_back(gradient);
    open_floats_ += gradient.count();
    if (open_floats_ >= kBucketFloats) send();
  }

  void finish() {
    if (!open_.parts.empty()) send();
    backend(device_).finish_sums();
    for (const Bucket& bucket : sent_) {
      const float* from = bucket.packed.data();
      for (const Tensor& part : bucket.parts) {
        backend(device_).copy(part.mutable_data(), from, part.bytes(), Transfer::WithinDevice);
        from += part.count();
      }
    }
  }

 private:
  static constexpr int64_t kBucketFloats = 1 << 20;

  struct Bucket {
    std::vector<Tensor> parts;
    Tensor packed;
  };

  void on_gradient(const Tensor& leaf) override { add(leaf); }

  void start_sum(const Tensor& values) const {
    backend(device_).sum_over_ranks(values.mutable_data(), values.count(), true);
  }

  void send() {
    open_.packed = empty({std::exchange(open_floats_, 0)}, device_);
    float* to = open_.packed.mutable_data();
    for (const Tensor& part : open_.parts) {
      backend(device_).copy(to, part.data(), part.bytes(), Transfer::WithinDevice);
      to += part.count();
    }
    start_sum(open_.packed);
    sent_.push_back(std::exchange(open_, {}));
  }

  Device device_;
  std::set<const TensorImpl*> seen_;
  Bucket open_;
  int64_t open_floats_ = 0;
  std::vector<Bucket> sent_;
};

}  // namespace

// All ranks run the same graph, so their gradients are ready in the same order.
void backward_over_ranks(const Tensor& loss, const NamedTensors& parameters) {
  if (!GlobalBatch::active()) return loss.backward();
  Buckets buckets(loss.device());

  loss.backward();
  for (const auto& [name, parameter] : parameters) {
    if (parameter.grad().defined()) buckets.add(parameter);
  }
  buckets.finish();
}

}  // namespace dyseg

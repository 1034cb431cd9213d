// What an op needs in order to join the graph.
#pragma once

#include <functional>
#include <vector>

#include <dyseg/framework/tensor.h>

namespace dyseg {

/// Within its scope, this thread's ops record no graph.
using NoGrad = ModeScope<&ThreadModes::no_grad>;

/// Computes an op's output again, to the same bits.
using RecomputeFunction = std::function<Tensor()>;
struct Recomputation;

/// A tensor that a backward function will read. It keeps the memory, but not the graph, alive. Of an output that was
/// recorded with a RecomputeFunction, it keeps only that.
class Saved {
 public:
  Saved() = default;
  explicit Saved(const Tensor& tensor);
  /// Throws if the tensor has been written to since it was saved.
  const Tensor& get() const;

 private:
  Tensor tensor_;
  std::shared_ptr<Recomputation> recomputation_;
  uint64_t version_ = 0;
};

inline Saved save(const Tensor& tensor) { return Saved(tensor); }
inline Saved save_if(bool needed, const Tensor& tensor) { return needed ? Saved(tensor) : Saved(); }

struct Node;

/// Where a backward function puts the gradients of its op's inputs.
class Grads {
 public:
  explicit Grads(Node& node) : node_(node) {}
  bool needs(size_t input) const;
  void add(size_t input, Tensor gradient);
  /// Hands over what the input's other users have added so far, or an undefined tensor. The caller adds it back as part
  /// of its own gradient, which saves a pass over memory.
  Tensor take(size_t input);

 private:
  Node& node_;
};

/// For a gradient of dy's shape that is computed element by element: dy itself, if nothing else will read it.
Tensor overwrite_or_allocate(const Tensor& dy);

using Backward = std::function<void(const Tensor& dy, Grads& grads)>;

/// A setting of an op, for observers.
struct Attribute {
  template <class Number>
  Attribute(const char* attribute_name, Number number) : name(attribute_name), value(static_cast<double>(number)) {}

  const char* name;
  double value;
};

struct OpCall;
struct OpDescription;

/// One call of an op. While it lives, errors name the op. Undefined inputs stand for optional ones left out.
class Op {
 public:
  Op(const char* name, std::vector<Tensor> inputs, std::vector<Attribute> attributes = {});
  /// The result must follow from the inputs and the attributes alone. See op_description.h.
  Op(const OpDescription& description, std::vector<Tensor> inputs, std::vector<Attribute> attributes = {});

  ~Op();

  /// Returns `output`, joined to the graph if an input requires a gradient and there is a `backward`.
  Tensor record(Tensor output, Backward backward = nullptr, RecomputeFunction recompute = nullptr) const;

  const char* name() const { return name_; }
  const std::vector<Tensor>& inputs() const { return inputs_; }
  const std::vector<Attribute>& attributes() const { return attributes_; }
  OpCall call(const Tensor& output) const;

 private:
  const char* name_;
  const OpDescription* description_ = nullptr;
  ContextScope scope_;

  std::vector<Tensor> inputs_;
  std::vector<Attribute> attributes_;
};

}  // namespace dyseg

#include <atomic>
#include <map>

#include <dyseg/framework/graph/node.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/memory/tensor_impl.h>

namespace dyseg {
namespace {

std::atomic<uint64_t> next_sequence = 0;

/// sum += addend. Ops pass gradients on uncopied, so only memory that nothing else sees is written.
void add_gradient(Tensor& sum, Tensor addend) {
  if (!sum.defined()) {
    sum = std::move(addend);
    return;
  }
  if (shares_memory(sum) && !shares_memory(addend)) std::swap(sum, addend);
  if (shares_memory(sum)) sum = sum.clone();
  accumulate(sum, addend);
}

void deliver(const Edge& edge, Tensor gradient) {
  DYSEG_CHECK(gradient.shape() == edge.shape, "a gradient {} does not fit its tensor {}", gradient.shape(), edge.shape);
  // A handle of its own makes every other holder of this memory show in the storage's count.
  gradient = gradient.detach();
  if (edge.producer) return add_gradient(edge.producer->gradient, std::move(gradient));
  // A leaf's only gradient stays in bfloat16 for the optimiser, but several are summed in float32.
  if (edge.leaf.grad().defined()) gradient = cast(gradient, DType::Float32);
  // Or the lender could change what grad() gives.
  add_gradient(edge.leaf.impl().grad, gradient.impl().storage->is_borrowed ? gradient.clone() : std::move(gradient));
}

/// The nodes that a backward pass has reached and not yet run.
class Frontier {
 public:
  Frontier() = default;
  Frontier(const Frontier&) = delete;
  Frontier& operator=(const Frontier&) = delete;
  // After a failure, no partial sum may leak into a later pass.
  ~Frontier() {
    for (const auto& [sequence, node] : nodes_) node->gradient = {};
  }

  void add(const Edge& edge) {
    if (edge.producer) nodes_.emplace(edge.producer->sequence, edge.producer);
  }
  bool done() const { return nodes_.empty(); }
  std::shared_ptr<Node> take_latest() { return std::move(nodes_.extract(std::prev(nodes_.end())).mapped()); }

 private:
  std::map<uint64_t, std::shared_ptr<Node>> nodes_;
};

void run(Node& node, Frontier& frontier) {
  const Tensor dy = std::exchange(node.gradient, {});
  if (!dy.defined()) return;
  const ContextScope scope(node.context);
  const auto work = observed_work(Phase::Gradients);
  const Backward backward = std::exchange(node.backward, nullptr);  // Its saved tensors go when this function ends.
  DYSEG_CHECK(backward != nullptr,
              "an earlier backward call has freed this part of the graph. Sum the losses and call backward once.");
  for (const Edge& edge : node.edges) frontier.add(edge);
  Grads grads(node);
  backward(dy, grads);
  for (Edge& edge : node.edges) {
    edge.leaf_in_graph = nullptr;
    const bool done = edge.leaf.defined() && edge.leaf.impl().in_graph.expired() && edge.leaf.impl().grad.defined();
    if (done) Observer::notify(&Observer::on_gradient, edge.leaf);
  }
  node.edges.clear();
}

}  // namespace

Edge Edge::to(const Tensor& input) {
  if (!input.defined() || !input.requires_grad()) return {};
  TensorImpl& impl = input.impl();
  if (impl.producer) return {impl.producer, {}, impl.shape, nullptr};
  std::shared_ptr<void> token = impl.in_graph.lock();
  if (!token) impl.in_graph = token = std::make_shared<char>();
  return {nullptr, input, impl.shape, token};
}

Node::Node(const std::vector<Tensor>& inputs, Backward function)
    : context(Context::current()), sequence(next_sequence++), backward(std::move(function)) {
  for (const Tensor& input : inputs) edges.push_back(Edge::to(input));
}

// Left to the members' destructors, a long chain of nodes would overflow the stack.
Node::~Node() {
  std::vector<Edge> pending = std::move(edges);
  while (!pending.empty()) {
    const std::shared_ptr<Node> node = std::move(pending.back().producer);
    pending.pop_back();
    if (node.use_count() != 1) continue;
    for (Edge& edge : node->edges) pending.push_back(std::move(edge));
    node->edges.clear();
  }
}

bool Grads::needs(size_t input) const { return node_.edges.at(input).needed(); }

void Grads::add(size_t input, Tensor gradient) {
  if (needs(input)) deliver(node_.edges[input], std::move(gradient));
}

Tensor Grads::take(size_t input) {
  const Edge& edge = node_.edges.at(input);
  return edge.producer ? std::exchange(edge.producer->gradient, {}) : Tensor();
}

Tensor overwrite_or_allocate(const Tensor& dy) { return shares_memory(dy) ? empty_like(dy) : dy; }

bool Tensor::requires_grad() const { return impl().trainable || impl_->producer != nullptr; }

void Tensor::set_stop_gradient(bool stop) const {
  DYSEG_CHECK(impl().producer == nullptr, "stop_gradient is set on leaves only. Use detach() on an op's result.");
  DYSEG_CHECK(stop || dtype() == DType::Float32, "a {} tensor cannot be trained", name_of(dtype()));
  impl_->trainable = !stop;
}

const Tensor& Tensor::grad() const {
  Tensor& gradient = impl().grad;
  if (gradient.defined() && gradient.dtype() == DType::BFloat16) gradient = cast(gradient, DType::Float32);
  return gradient;
}

void Tensor::clear_grad() const { impl().grad = {}; }

void Tensor::backward(const Tensor& seed) const {
  DYSEG_CHECK(requires_grad(), "backward: the tensor depends on nothing trainable, or was computed under NoGrad");
  DYSEG_CHECK(seed.defined() || count() == 1, "backward: a tensor {} needs a seed gradient, or sum() first", shape());
  const NoGrad no_grad;
  const Edge root = Edge::to(*this);
  Frontier frontier;
  frontier.add(root);
  deliver(root, seed.defined() ? cast(seed.to(device()), dtype()) : full(shape(), 1, device()));
  while (!frontier.done()) run(*frontier.take_latest(), frontier);
}

}  // namespace dyseg

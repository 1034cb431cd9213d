// The graph that autograd walks. Only the framework includes this.
#pragma once

#include <memory>
#include <vector>

#include <dyseg/framework/op.h>

namespace dyseg {

/// Where an input's gradient goes: to the op that made it, to a trainable leaf, or nowhere.
struct Edge {
  static Edge to(const Tensor& input);
  bool needed() const { return producer != nullptr || leaf.defined(); }

  std::shared_ptr<Node> producer;
  Tensor leaf;
  Shape shape;
  std::shared_ptr<void> leaf_in_graph;
};

/// A recorded op. It holds no tensor but those that `backward` saved.
struct Node {
  Node(const std::vector<Tensor>& inputs, Backward function);
  ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  Context context;
  uint64_t sequence;  ///< Later ops have larger numbers, so falling order is a topological order.
  uint64_t output_version = 0;
  std::vector<Edge> edges;
  Backward backward;  ///< Empty once it has run.
  Tensor gradient;    ///< Of the output, summed over its users during a backward pass.
};

}  // namespace dyseg

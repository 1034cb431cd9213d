#pragma once

#include <optional>

#include "cudnn_descriptor.h"

namespace stand_in {

/// An operation graph: a convolution and, behind a forward one, additions and ReLU. It computes from the descriptors
/// and pointers alone.
class Convolution {
 public:
  explicit Convolution(const Descriptor& graph);

  bool is_bare() const { return steps_.empty() && beta_ == 0; }
  /// As far as the real planner has shown: every stored tensor is of one type, and the shift is the last addition.
  bool has_precompiled_engines() const;
  void bind(const Descriptor& pack);
  void run(bool as_tf32) const;

 private:
  enum Role { kInput, kWeight, kOutput };

  struct Operand {
    explicit Operand(const Descriptor& tensor);
    View view;
    int64_t id, alignment;
    bool is_virtual;
  };

  void read_convolution(const Descriptor& operation);
  void read_step(const Descriptor& operation);
  /// Calls visit(index in a matrix [C R S, P Q], index in an image [C, H, W]) for each tap that lies inside the image.
  template <class Visitor>
  void visit_taps(const Visitor& visit) const;
  void finish(std::vector<float>& y) const;

  Role written_ = kOutput;
  std::vector<Operand> operands_;              // By role. The output is that of the last step.
  std::vector<std::optional<Operand>> steps_;  // What is added, or nothing for ReLU.
  std::vector<int64_t> padding_, stride_, dilation_;
  float alpha_ = 1, beta_ = 0;
};

}  // namespace stand_in

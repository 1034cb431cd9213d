#pragma once

#include "cudnn_descriptor.h"

namespace stand_in {

/// An operation graph without a convolution. Each operation is worked out in turn from its descriptors, so a wrong
/// graph gives wrong numbers. Whether cuDNN knows the pattern is for the real planner to say.
class Attention {
 public:
  static bool is_meant_by(const Descriptor& graph);
  explicit Attention(const Descriptor& graph);

  bool is_backward() const { return steps_.size() > 1; }
  void bind(const Descriptor& pack);
  void run() const;

 private:
  struct Operand {
    View view;
    bool is_virtual, is_by_value;
    float value = 0;
  };
  struct Step {
    cudnnBackendDescriptorType_t type;
    std::vector<int64_t> ids;  // The inputs, then the results.
    cudnnPointwiseMode_t mode = CUDNN_POINTWISE_IDENTITY;
  };

  void read_step(const Descriptor& operation);
  static void run_step(const Step& step, const std::vector<View>& operands);

  std::map<int64_t, Operand> operands_;
  std::vector<Step> steps_;
};

}  // namespace stand_in

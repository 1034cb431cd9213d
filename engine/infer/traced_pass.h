#pragma once

#include <dyseg/engine/weights/model_file.h>
#include <dyseg/framework/graph/trace.h>

namespace dyseg {

/// What a model in evaluation mode does to an image of one shape, with each op folded into the one before if they
/// allow.
class TracedPass {
 public:
  /// With `dry`, it runs on the meta device, as the model's own device would.
  TracedPass(const Model& model, const Shape& image, bool dry);

  /// The task's stacked outputs: by the trace or, if that cannot stand in, by the network itself.
  Logits operator()(const Tensor& image) const;
  /// Whether to keep what does not depend on the image, such as bfloat16 weights, instead of computing it each time.
  void keep_fixed_results(bool keeps);

  Device device;
  Trace trace;
  bool align_corners = false;

 private:
  std::shared_ptr<SegmentationModel> network_;
  std::shared_ptr<const Task> task_;
  std::optional<Tensors> constants_;
  std::optional<Trace> shortened_;
};

}  // namespace dyseg

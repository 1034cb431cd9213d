#pragma once

#include <dyseg/engine/weights/model_file.h>
#include <dyseg/framework/graph/trace.h>

namespace dyseg {

/// Whether a model, given values, takes the steps that it takes on shapes alone. One that reads its values does not.
/// dyseg's own are taken on trust; others run once, on a small image.
bool twin_is_faithful(const Model& model);

/// What a model in evaluation mode does to an image of one shape, with each op folded into the one before if they
/// allow.
class TracedPass {
 public:
  /// With `dry`, it runs on the meta device, as the model's own device would.
  TracedPass(const Model& model, const Shape& image, bool dry);

  /// The main output: by the trace or, if that cannot stand in, by the network itself. It is float32.
  Logits operator()(const Tensor& image) const;
  /// Whether to keep what does not depend on the image, such as rounded weights, instead of computing it each time.
  void keep_fixed_results(bool keeps);

  const SegmentationModel& network;
  const SegmentationModel& twin;
  Device device;
  Trace trace;
  bool align_corners = false;

 private:
  std::optional<Tensors> constants_;
  std::optional<Trace> shortened_;
};

}  // namespace dyseg

// What the engine and other models expect of a backbone and of a model.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <dyseg/framework/box.h>
#include <dyseg/framework/module.h>
#include <dyseg/ops/logits.h>

namespace dyseg {

/// A step of a network whose output cell (i, j) reads only the input within `reach` of the stride x stride cells from
/// (i, j) * stride on. The output's size is the input's over the stride, rounded up.
struct LocalStep {
  std::function<Tensor(const Tensor&)> run;
  int64_t stride, reach;
};

/// How a model gives its whole-image answer from tiles: local steps, then a head that also sees global averages.
struct Tiling {
  std::vector<LocalStep> trunk;
  std::vector<int64_t> bins;  ///< The head gets the trunk's output averaged over each of these grids.
  /// Coarse logits, which are right but for `head_reach` cells along the edges where the plane goes on.
  std::function<Tensor(const Tensor& features, const Part& part, const std::vector<Tensor>& averages)> head;
  int64_t head_reach;
  bool align_corners;  ///< Of the last resize.
};

class Backbone : public Module {
 public:
  static constexpr const char* kKind = "backbone";

  /// The output of each stage, finest first.
  virtual std::vector<Tensor> operator()(const Tensor& image) const = 0;
  virtual std::vector<int64_t> stage_channels() const = 0;
  /// For such a Tiling: from the image to the output of `stage`. Empty if the backbone is not made of local steps.
  virtual std::vector<LocalStep> local_steps(int64_t /*stage*/) const { return {}; }
  virtual int64_t in_channels() const = 0;
};

class SegmentationModel : public Module {
 public:
  static constexpr const char* kKind = "model";

  /// The main output, followed in training mode by any auxiliary ones.
  virtual std::vector<Logits> operator()(const Tensor& image) const = 0;
  /// How many outputs there are in training mode.
  virtual int64_t output_count() const = 0;
  virtual int64_t num_classes() const = 0;
  virtual int64_t in_channels() const = 0;
  /// The paths of the layers whose shape depends on the class count. `pretrained` weights may differ in these alone.
  virtual std::vector<std::string> classifiers() const = 0;
  /// Brings the tensors of another program's weight file to the model's own names, if they differ.
  virtual void adapt_stored(NamedTensors& /*stored*/) const {}
  /// Only for a model with an op that does not describe its reach. Otherwise dyseg finds the tiling by itself.
  virtual std::optional<Tiling> tiling() const { return std::nullopt; }
};

}  // namespace dyseg

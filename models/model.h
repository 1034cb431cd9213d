// What the engine and other models expect of a backbone and of a model.
#pragma once

#include <string>
#include <vector>

#include <dyseg/framework/module.h>
#include <dyseg/ops/logits.h>

namespace dyseg {

class Backbone : public Module {
 public:
  static constexpr const char* kKind = "backbone";

  /// The output of each stage, finest first.
  virtual std::vector<Tensor> operator()(const Tensor& image) const = 0;
  virtual std::vector<int64_t> stage_channels() const = 0;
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
};

}  // namespace dyseg

// What the engine and other models expect of a backbone and of a model.
#pragma once

#include <string>
#include <vector>

#include <dyseg/framework/module.h>
#include <dyseg/framework/options.h>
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
  /// Brings the tensors of another program's weight file to the model's own names, if they differ.
  virtual void adapt_stored(NamedTensors& /*stored*/) const {}
};

/// `own`, and then what every backbone has.
std::vector<Option> with_backbone_options(std::vector<Option> own);

/// A head on the stages of a backbone that `backbone_indices` names.
class ModelOnBackbone : public SegmentationModel {
 public:
  static constexpr bool kRunsTuned = true;

  /// `backbone` and `num_classes`, then `own`, then `in_channels` and `pretrained`.
  static std::vector<Option> with_common_options(const std::vector<Option>& own);

  int64_t num_classes() const override { return classes_; }
  int64_t in_channels() const override { return backbone_.in_channels(); }

  /// Each feature that the head takes passes through `filter` first. An empty one ends that.
  void filter_features(std::function<Tensor(const Tensor&)> filter) { filter_ = std::move(filter); }

 protected:
  /// How many indices a head takes, and what to say otherwise.
  struct Taps {
    size_t least, most;
    const char* expected;
  };

  /// A model that declares no `backbone_indices` gets every stage.
  ModelOnBackbone(const Options& options, const Taps& taps);

  /// Both are in the order of the indices.
  std::vector<Tensor> features(const Tensor& image) const;
  const std::vector<int64_t>& feature_channels() const { return channels_; }

 private:
  int64_t classes_;
  Backbone& backbone_;
  std::vector<int64_t> stages_, channels_;
  std::function<Tensor(const Tensor&)> filter_;
};

Option align_corners_option();
Option dropout_option();
Option data_format_option();

}  // namespace dyseg

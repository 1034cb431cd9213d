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

  /// Of a map at half the image's size that comes before the stages, and that a U-Net joins too. 0 if there is none.
  virtual int64_t stem_channels() const { return 0; }
  /// That map, if there is one, and then the stages.
  virtual std::vector<Tensor> with_stem(const Tensor& image) const { return (*this)(image); }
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

/// A model that has one output in training for each classifier that it notes.
class ModelWithClassifiers : public SegmentationModel {
 public:
  int64_t num_classes() const override { return classes_; }
  int64_t output_count() const override { return std::ssize(classifiers_); }
  std::vector<std::string> classifiers() const override;

 protected:
  explicit ModelWithClassifiers(const Options& options) : classes_(options.integer("num_classes")) {}

  /// The layer itself, or else its classifier().
  template <class Layer>
  const Layer& noted(const Layer& layer) {
    if constexpr (requires { layer.classifier(); }) {
      classifiers_.push_back(&layer.classifier());
    } else {
      classifiers_.push_back(&layer);
    }
    return layer;  // NOLINT(bugprone-return-const-ref-from-parameter): the model owns it.
  }

 private:
  int64_t classes_;
  std::vector<const Module*> classifiers_;
};

class ModelWithoutBackbone : public ModelWithClassifiers {
 public:
  /// `num_classes`, then `own`, then `in_channels` and `pretrained`.
  static std::vector<Option> with_common_options(const std::vector<Option>& own);

  int64_t in_channels() const final { return in_channels_; }

 protected:
  explicit ModelWithoutBackbone(const Options& options)
      : ModelWithClassifiers(options), in_channels_(options.integer("in_channels")) {}

 private:
  int64_t in_channels_;
};

/// A head on the stages of a backbone that `backbone_indices` names.
class ModelOnBackbone : public ModelWithClassifiers {
 public:
  static constexpr bool kRunsTuned = true;

  /// `backbone` and `num_classes`, then `own`, then `in_channels` and `pretrained`.
  static std::vector<Option> with_common_options(const std::vector<Option>& own);

  /// The options that a model hands on to a backbone that has them too.
  static Value implied_for_backbone(const Options& options);

  int64_t in_channels() const override { return backbone_.in_channels(); }

  /// Each feature that the head takes passes through `filter` first. An empty one ends that.
  void filter_features(std::function<Tensor(const Tensor&)> filter) { filter_ = std::move(filter); }

 protected:
  /// How many indices a head takes, and what to say otherwise.
  struct Taps {
    size_t least, most;
    const char* expected;
    bool with_stem = false;  ///< The backbone's stem, if it has one, counts as its first stage.
  };

  /// A model that declares no `backbone_indices` gets every stage.
  ModelOnBackbone(const Options& options, const Taps& taps);

  /// Both are in the order of the indices.
  std::vector<Tensor> features(const Tensor& image) const;
  const std::vector<int64_t>& feature_channels() const { return channels_; }

 private:
  Backbone& backbone_;
  bool with_stem_;
  std::vector<int64_t> stages_, channels_;
  std::function<Tensor(const Tensor&)> filter_;
};

Option align_corners_option();
Option dropout_option();
Option data_format_option();

}  // namespace dyseg

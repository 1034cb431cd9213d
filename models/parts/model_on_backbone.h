#pragma once

#include <dyseg/framework/options.h>
#include <dyseg/models/model.h>

namespace dyseg {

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

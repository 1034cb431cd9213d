#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <dyseg/data/labels.h>
#include <dyseg/framework/op_description.h>
#include <dyseg/framework/options.h>
#include <dyseg/ops/logits.h>

namespace dyseg {

/// Where a task counts one box of a validation image.
class ScoreSheet {
 public:
  virtual ~ScoreSheet() = default;

  /// Counts class ids on the device, and shows them in the report.
  virtual void count_ids(const cv::Mat& label, const Tensor& predicted) = 0;
  virtual void count_class(int64_t id, int64_t labelled, int64_t predicted, int64_t both) = 0;
  virtual void show_ids(const cv::Mat& label, const cv::Mat& predicted) = 0;
  /// A score of the task's own is all its sums over all its counts.
  virtual void add_to_score(const std::string& name, double sum, double count) = 0;
};

/// What a model's outputs mean: their targets and criterion, and how they are decoded, scored, written and exported.
/// This class is semantic segmentation, with one class for each pixel. Others override what differs, and a config's
/// `test_config.task` names one that is registered. It gets the option `num_classes`.
class Task {
 public:
  static constexpr const char* kKind = "task";

  struct Output {
    std::string name;
    int64_t channels;
  };
  /// Of a box of an image, on the device.
  struct Prediction {
    Tensor largest;   ///< The first output's largest channel, as labels.
    Tensors outputs;  ///< Float32 [1, channels, H, W]. They may be left out if needs_only_largest().
  };
  using Objective = std::function<Tensor(const std::vector<Logits>& outputs, const Tensor& labels)>;

  /// The model gives the classes' logits and then, in evaluation mode too, `more_outputs`.
  explicit Task(int64_t classes, std::vector<Output> more_outputs = {},
                std::shared_ptr<const LabelLayout> layout = std::make_shared<LabelLayout>());
  virtual ~Task() = default;

  int64_t classes() const { return outputs_[0].channels; }
  const std::vector<Output>& outputs() const { return outputs_; }
  const LabelLayout& layout() const { return *layout_; }

  /// From a config's `loss`, for a model that has so many outputs in training.
  virtual Objective criterion(const Value& loss, int64_t model_outputs, int64_t ignore_index) const;

  /// If so, the logits need never exist at full size, and they can give pseudo-labels.
  virtual bool needs_only_largest() const { return outputs_.size() == 1; }
  /// Into a `mask` of the box's size, in the layout.
  virtual void decode(const Prediction& prediction, const cv::Mat& mask) const;
  virtual Tensor probabilities(const Prediction& prediction) const;
  /// In place, from one pixel's logits. Its probabilities would round to 1.
  virtual void to_log_odds(std::vector<double>& logits) const;
  virtual void score(const cv::Mat& label, const Prediction& prediction, ScoreSheet& sheet) const;
  /// What `infer` writes beside the mask, as <name>/<image>.npy: by default the further outputs.
  virtual NamedTensors result_maps(const Prediction& prediction) const;

  // The ends of an exported graph, from the outputs at full size. Labels are int64.
  virtual std::string onnx_probabilities(OnnxWriter& writer, const std::vector<std::string>& logits) const;
  virtual std::string onnx_labels(OnnxWriter& writer, const std::vector<std::string>& logits) const;

  /// Of the last classes: one for each if they overlap, one if there are two, and else none.
  int64_t threshold_count() const { return layout_->channels() == classes() ? classes() : classes() == 2 ? 1 : 0; }
  /// own_of() then shifts those classes' logits, so that these probabilities become a half.
  void set_thresholds(const std::vector<double>& thresholds);

  /// The first of a model's outputs, which must be the task's.
  std::vector<Logits> own_of(std::vector<Logits> given) const;
  /// Windows, tiles, scales and flips work on one float32 map, in which the outputs' channels follow each other.
  Logits stacked(const std::vector<Logits>& given) const;
  int64_t stacked_channels() const;
  /// From a box of that map, and its largest channel.
  Prediction unstacked(const Tensor& largest, const Tensor& stack) const;

 private:
  std::vector<Output> outputs_;
  std::shared_ptr<const LabelLayout> layout_;
  std::vector<float> shifts_;
};

/// Each class is there where its logit is positive.
std::shared_ptr<Task> overlapping_task(int64_t classes);

}  // namespace dyseg

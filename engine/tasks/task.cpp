#include <algorithm>
#include <cmath>

#include <dyseg/data/images/sample.h>
#include <dyseg/engine/task.h>
#include <dyseg/ops/loss.h>
#include <dyseg/ops/shapes.h>

namespace dyseg {

Task::Task(int64_t classes, std::vector<Output> more_outputs, std::shared_ptr<const LabelLayout> layout)
    : outputs_(std::move(more_outputs)), layout_(std::move(layout)) {
  outputs_.insert(outputs_.begin(), {"logits", classes});
}

Task::Objective Task::criterion(const Value& loss, int64_t model_outputs, int64_t ignore_index) const {
  return Criterion(loss, model_outputs, classes(), ignore_index);
}

void Task::decode(const Prediction& prediction, const cv::Mat& mask) const { copy_labels(prediction.largest, mask); }

Tensor Task::probabilities(const Prediction& prediction) const { return softmax(prediction.outputs[0]); }

void Task::to_log_odds(std::vector<double>& logits) const {
  const double& top = *std::ranges::max_element(logits);
  const double largest = top;
  double rest = 0;
  for (const double& value : logits) rest += &value == &top ? 0 : std::exp(value - largest);
  for (double& value : logits)
    value -= largest + std::log(&value == &top ? rest : 1 + rest - std::exp(value - largest));
}

void Task::score(const cv::Mat& label, const Prediction& prediction, ScoreSheet& sheet) const {
  sheet.count_ids(label, prediction.largest);
}

NamedTensors Task::result_maps(const Prediction& prediction) const {
  NamedTensors maps;
  for (size_t i = 1; i < outputs_.size(); ++i) maps[outputs_[i].name] = prediction.outputs[i];
  return maps;
}

std::string Task::onnx_probabilities(OnnxWriter& writer, const std::vector<std::string>& logits) const {
  return writer.node("Softmax", {logits[0]}, {{"axis", 1L}});
}

std::string Task::onnx_labels(OnnxWriter& writer, const std::vector<std::string>& logits) const {
  return writer.node("ArgMax", {logits[0]}, {{"axis", 1L}, {"keepdims", 0L}});
}

std::vector<Logits> Task::own_of(std::vector<Logits> given) const {
  if (given.size() < outputs_.size())
    throw InputError("the model gives {} outputs in evaluation mode, but its task takes {}", given.size(),
                     outputs_.size());
  given.resize(outputs_.size());
  if (shifts_.empty()) return given;
  Tensors by_class = split(to_float32(given[0].coarse), 1, std::vector<int64_t>(classes(), 1));
  for (size_t c = 0; c < by_class.size(); ++c) by_class[c] = by_class[c] + shifts_[c];
  given[0].coarse = concat(by_class);
  return given;
}

void Task::set_thresholds(const std::vector<double>& thresholds) {
  shifts_.assign(classes() - thresholds.size(), 0);
  for (const double chance : thresholds) shifts_.push_back(static_cast<float>(std::log((1 - chance) / chance)));
}

Logits Task::stacked(const std::vector<Logits>& given) const {
  const std::vector<Logits> own = own_of(given);
  const Logits& first = own[0];
  if (own.size() == 1) return {to_float32(first.coarse), first.image, first.align_corners};
  const bool on_one_grid = std::ranges::all_of(own, [&](const Logits& other) {
    return other.coarse.plane() == first.coarse.plane() && other.align_corners == first.align_corners;
  });
  Tensors parts;
  for (const auto& [name, channels] : outputs_) {
    const Logits& output = own[parts.size()];
    if (output.coarse.size(1) != channels)
      throw InputError("the model's output '{}' is {}, but its task takes {} channels", name, output.coarse.shape(),
                       channels);
    parts.push_back(on_one_grid ? to_float32(output.coarse) : output.full_size());
  }
  return {concat(parts), first.image, first.align_corners};
}

int64_t Task::stacked_channels() const {
  int64_t channels = 0;
  for (const Output& output : outputs_) channels += output.channels;
  return channels;
}

Task::Prediction Task::unstacked(const Tensor& largest, const Tensor& stack) const {
  if (outputs_.size() == 1) return {largest, {stack}};
  std::vector<int64_t> counts(outputs_.size());
  std::ranges::transform(outputs_, counts.begin(), &Output::channels);
  const Tensors parts = split(stack, 1, counts);
  return {argmax(parts[0]), parts};
}

}  // namespace dyseg

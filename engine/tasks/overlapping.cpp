#include <algorithm>

#include <dyseg/engine/task.h>

namespace dyseg {

namespace {

class Overlapping : public Task {
 public:
  explicit Overlapping(int64_t classes) : Task(classes, {}, overlapping_layout(static_cast<int>(classes))) {}

  bool needs_only_largest() const override { return false; }

  void decode(const Prediction& prediction, const cv::Mat& mask) const override {
    const Tensor logits = prediction.outputs[0].to(Device::cpu());
    const int64_t row = mask.cols * classes();
    for (int y = 0; y < mask.rows; ++y) {
      std::transform(logits.data() + y * row, logits.data() + (y + 1) * row, cv::Mat(mask).ptr<uint16_t>(y),
                     [](float logit) { return logit > 0; });
    }
  }

  Tensor probabilities(const Prediction& prediction) const override { return sigmoid(prediction.outputs[0]); }
  void to_log_odds(std::vector<double>& /*logits*/) const override {}

  void score(const cv::Mat& label, const Prediction& prediction, ScoreSheet& sheet) const override {
    const cv::Mat mask(label.size(), label.type());
    decode(prediction, mask);
    std::vector<std::array<int64_t, 3>> counts(classes());
    for (int y = 0; y < label.rows; ++y) {
      const auto* truth = label.ptr<uint16_t>(y);
      const auto* predicted = mask.ptr<uint16_t>(y);
      for (int64_t i = 0; i < label.cols * classes(); ++i) {
        if (truth[i] > 1) continue;
        auto& [labelled, marked, both] = counts[i % classes()];
        labelled += truth[i];
        marked += predicted[i];
        both += truth[i] & predicted[i];
      }
    }
    for (int64_t c = 0; c < classes(); ++c) sheet.count_class(c, counts[c][0], counts[c][1], counts[c][2]);
    sheet.show_ids(layout().shown(label), layout().shown(mask));
  }

  std::string onnx_probabilities(OnnxWriter& writer, const std::vector<std::string>& logits) const override {
    return writer.node("Sigmoid", {logits[0]});
  }

  std::string onnx_labels(OnnxWriter& writer, const std::vector<std::string>& logits) const override {
    return writer.node("Cast", {writer.node("Greater", {logits[0], writer.number(0)})}, {{"to", OnnxWriter::kInt64}});
  }
};

}  // namespace

std::shared_ptr<Task> overlapping_task(int64_t classes) { return std::make_shared<Overlapping>(classes); }

}  // namespace dyseg

#include <algorithm>
#include <cmath>
#include <set>

#include <onnx/defs/attr_proto_util.h>
#include <opencv2/core.hpp>

#include <dyseg/data/loading/loader.h>
#include <dyseg/engine/onnx/rewriting.h>
#include <dyseg/engine/support/progress.h>

namespace dyseg {
namespace {

using onnx::TensorProto;

class Quantizer {
 public:
  Quantizer(onnx::GraphProto& graph, const std::map<std::string, Extremes>& ranges) : index_(graph), ranges_(ranges) {
    choose_values();
    for (onnx::NodeProto node : graph.node()) {
      if (node.op_type() == "Conv" && scales_.contains(node.input(0))) round_weights(node);
      for (std::string& input : *node.mutable_input()) input = scales_.contains(input) ? rounded(input) : input;
      const std::string output = node.output(0);
      nodes_.Add(std::move(node));
      if (chosen_.contains(output) && ranges.contains(output)) round_value(output);
    }
    graph.mutable_node()->Swap(&nodes_);
  }

 private:
  /// The logits stay as fine as they are. A ReLU is part of the convolution before it.
  void choose_values() {
    std::set<std::string> leading_to_convolutions;
    for (int i = index_.graph.node_size() - 1; i >= 0; --i) {
      const onnx::NodeProto* node = &index_.graph.node(i);
      const bool leads_on = leading_to_convolutions.contains(node->output(0));
      if (node->op_type() == "Shape" || (!leads_on && node->op_type() != "Conv")) continue;
      leading_to_convolutions.insert(node->input().begin(), node->input().end());
      if (node->op_type() == "Conv" || node->op_type() == "Concat" || node->op_type() == "MaxPool")
        chosen_.insert(node->input().begin(), node->input().end());
      if (node->op_type() != "Conv" || !leads_on) continue;
      const onnx::NodeProto* relu = index_.sole_reader(node->output(0), "Relu");
      chosen_.insert(relu == nullptr ? node->output(0) : relu->output(0));
    }
  }

  void round_value(const std::string& value) {
    const double low = std::min(ranges_.at(value).low, 0.0);
    const auto scale = static_cast<float>(std::max(std::max(ranges_.at(value).high, 0.0) - low, 1e-6) / 255);
    const std::string step = index_.add_constant("scale", TensorProto::FLOAT, {}, std::vector{scale});
    const std::string zero =
        index_.add_constant("zero", TensorProto::UINT8, {}, std::vector{cv::saturate_cast<uint8_t>(-low / scale)});
    nodes_.Add(make_node("QuantizeLinear", {value, step, zero}, value + "_levels"));
    scales_[value] = scale;
    levels_[value] = {value + "_levels", step, zero};
  }

  /// Each reader gets a node of its own, as OpenCV removes one that it fuses into any of them.
  std::string rounded(const std::string& value) {
    std::string name = fmt::format("{}_rounded_{}", value, nodes_.size());
    nodes_.Add(make_node("DequantizeLinear", levels_.at(value), name));
    return name;
  }

  /// With a scale for each output channel.
  template <class Level>
  std::string stored_as(int type, const std::string& name, const std::vector<float>& scales) {
    const std::vector<float> values = index_.floats(name);
    std::vector<Level> levels(values.size());
    for (size_t i = 0; i < values.size(); ++i)
      levels[i] = cv::saturate_cast<Level>(values[i] / scales[i / (values.size() / scales.size())]);
    const std::string stored = index_.add_constant("levels", type, index_.shape_of(name), levels);
    nodes_.Add(make_node("DequantizeLinear",
                         {stored, index_.add_constant("scales", TensorProto::FLOAT, {std::ssize(scales)}, scales),
                          index_.add_constant("zeros", type, {std::ssize(scales)}, std::vector<Level>(scales.size()))},
                         stored + "_values"));
    *nodes_.rbegin()->add_attribute() = onnx::MakeAttribute("axis", int64_t{0});
    return stored + "_values";
  }

  void round_weights(onnx::NodeProto& conv) {
    // Without VNNI, x86 adds pairs of products in 16 bits, which weights of 8 whole bits would overflow.
    constexpr double kLargestWeight = 63;
    constexpr double kLargestBias = 1 << 30;
    std::vector<float> weight = index_.floats(conv.input(1));
    if (weight.empty()) return;
    const std::vector<float> bias = conv.input_size() > 2 ? index_.floats(conv.input(2)) : std::vector<float>();
    const cv::Mat filters = cv::Mat(weight).reshape(1, static_cast<int>(index_.shape_of(conv.input(1))[0]));
    const float input_scale = scales_.at(conv.input(0));
    std::vector<float> scales(filters.rows);
    for (int c = 0; c < filters.rows; ++c) {
      scales[c] = static_cast<float>(std::max({cv::norm(filters.row(c), cv::NORM_INF) / kLargestWeight, 1e-12,
                                               bias.empty() ? 0 : std::abs(bias[c]) / kLargestBias / input_scale}));
    }
    conv.set_input(1, stored_as<int8_t>(TensorProto::INT8, conv.input(1), scales));
    for (float& scale : scales) scale *= input_scale;
    if (!bias.empty()) conv.set_input(2, stored_as<int32_t>(TensorProto::INT32, conv.input(2), scales));
  }

  GraphIndex index_;
  const std::map<std::string, Extremes>& ranges_;
  std::set<std::string> chosen_;
  std::map<std::string, float> scales_;
  std::map<std::string, std::vector<std::string>> levels_;  // With their step and zero.
  google::protobuf::RepeatedPtrField<onnx::NodeProto> nodes_;
};

}  // namespace

std::map<int, Extremes> calibrate(const std::function<Trace(const Shape&)>& trace_at, const Trace& exported,
                                  const std::shared_ptr<const Dataset>& training_set, int64_t count, Device device) {
  const NoGrad no_grad;
  const Batches crops(training_set, 1, RandomKey(0));
  const PixelFeed feed(training_set->transforms(), training_set->facts().channels, device);
  const Progress progress("calibrate", count);
  std::map<int, Extremes> ranges;
  const auto note = [&](int value, const Tensor& tensor) {
    if (tensor.dtype() != DType::Float32) return;
    const Tensor on_host = tensor.to(Device::cpu());
    const auto [low, high] = std::ranges::minmax(std::span(on_host.data(), on_host.shape().count()));
    if (!std::isfinite(low) || !std::isfinite(high))
      throw InputError("cannot calibrate: the model's values are not finite");
    ranges[value].low += low / static_cast<double>(count);
    ranges[value].high += high / static_cast<double>(count);
  };
  std::optional<Trace> trace;
  Tensors constants;
  for (int64_t i = 0; i < count; ++i) {
    const Tensor image = feed(crops.at(i).images);
    if (!trace || trace->shapes[Trace::kInput] != image.shape()) {
      trace = trace_at(image.shape());
      if (trace->difference_from(exported))
        throw InputError("cannot calibrate: the model takes other steps for the training crops");
      constants = trace->constants_on(device);
    }
    note(Trace::kInput, image);
    size_t step = 0;  // The two traces have the same steps, but may number their values differently.
    trace->run(constants, image,
               [&](int /*value*/, const Tensor& output) { note(exported.steps[step++].output, output); });
    progress.update(i + 1);
  }
  return ranges;
}

void quantize(onnx::GraphProto& graph, const std::map<std::string, Extremes>& ranges) { Quantizer(graph, ranges); }

}  // namespace dyseg

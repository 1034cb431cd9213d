#include <onnx/checker.h>

#include <dyseg/engine/infer/inference.h>
#include <dyseg/engine/infer/traced_pass.h>
#include <dyseg/engine/onnx/export.h>
#include <dyseg/engine/onnx/preprocessing.h>
#include <dyseg/engine/onnx/quantizing.h>
#include <dyseg/engine/onnx/rewriting.h>
#include <dyseg/engine/onnx/steps.h>
#include <dyseg/framework/backend/memory_limit.h>
#include <dyseg/framework/gradcheck.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/support/files.h>

namespace dyseg {
namespace {

Trace trace_network(const Model& model, const Shape& image) {
  const auto logits_by = [](const SegmentationModel& network) {
    return [&network](const Tensor& x) { return network(x).front().full_size(); };
  };
  // What the model reads or makes outside any op may still be constant, but only values can tell.
  if (!twin_is_faithful(model))
    return trace_of(logits_by(*model.network), random_input(image, image.count(), model.device).detach());
  Trace trace;
  dry_run_peak(Device::cpu(), [&] {
    trace = trace_of(logits_by(*model.twin), empty(image, Device::meta()), paired_weights(*model.twin, *model.network));
  });
  return trace;
}

/// At every size that the network may meet.
Probes probe(const Model& model, const std::vector<int64_t>& input_shape, std::optional<Size2> plane) {
  const int64_t channels = model.network->in_channels();
  const auto trace_at = [&](const Shape& image) {
    const Size2 size = plane.value_or(Size2(image[2], image[3]));
    return trace_network(model, {image[0], channels, size.height, size.width});
  };
  if (input_shape.empty()) return {trace_at, channels, twin_is_faithful(model)};
  const Shape image{input_shape[0], channels, input_shape[2], input_shape[3]};
  // Only a second trace can show that a constant follows the image's values.
  if (!twin_is_faithful(model)) Probes(trace_at, channels, false);
  return Probes(trace_at(image));
}

/// As [batch, channels, height, width], or without that axis.
void declare(onnx::ValueInfoProto& value, const char* name, int type, std::optional<int64_t> channels,
             const std::vector<int64_t>& input_shape) {
  value.set_name(name);
  auto& tensor = *value.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(type);
  const auto add_axis = [&](int axis, const char* free_name) {
    auto& extent = *tensor.mutable_shape()->add_dim();
    input_shape.empty() ? extent.set_dim_param(free_name) : extent.set_dim_value(input_shape[axis]);
  };
  add_axis(0, "batch");
  if (channels) tensor.mutable_shape()->add_dim()->set_dim_value(*channels);
  add_axis(2, "height");
  add_axis(3, "width");
}

void add_outputs(onnx::GraphProto& content, OnnxGraph& graph, const std::string& logits, const Model& model,
                 const ExportOptions& options) {
  const bool overlapping = InferenceOptions(model.card.test_config).use_multilabel;
  const int64_t classes = model.network->num_classes();
  const auto add = [&](const char* name, const std::string& value, int type, std::optional<int64_t> channels) {
    graph.publish(value, name);
    declare(*content.add_output(), name, type, channels, options.input_shape);
  };
  const std::string& op = options.output_op;
  if (op.empty() || op == "none") add("logits", logits, onnx::TensorProto::FLOAT, classes);
  if (op == "softmax") {
    add("probabilities",
        overlapping ? graph.node("Sigmoid", {logits}) : graph.node("Softmax", {logits}, {{"axis", 1L}}),
        onnx::TensorProto::FLOAT, classes);
  }
  if (!op.empty() && op != "argmax") return;
  const int type = op.empty() ? onnx::TensorProto::INT64 : onnx::TensorProto::INT32;  // The second is PaddleSeg's.
  std::string labels = overlapping ? graph.node("Greater", {logits, graph.number(0)})
                                   : graph.node("ArgMax", {logits}, {{"axis", 1L}, {"keepdims", 0L}});
  if (overlapping || !op.empty()) labels = graph.node("Cast", {labels}, {{"to", int64_t{type}}});
  add("labels", labels, type, overlapping ? std::optional(classes) : std::nullopt);
}

void describe(onnx::ModelProto& file, const Model& model) {
  const int64_t channels = model.network->in_channels();
  const std::string preprocessing = fmt::format(
      R"({{"in_graph": true, "layout": "NCHW", "channels": "{}", "value_range": {}, "transforms": {}}})",
      channels == 3 ? "RGB" : "as stored", model.card.range.empty() ? "[[0, 255]]" : model.card.range.to_json(),
      model.card.transforms.to_json());
  for (const auto& [key, text] :
       {std::pair("class_names", model.card.to_metadata().at("class_names")), {"preprocessing", preprocessing}}) {
    onnx::StringStringEntryProto& entry = *file.add_metadata_props();
    entry.set_key(key);
    entry.set_value(text);
  }
}

onnx::ModelProto start_file(const std::string& name) {
  constexpr int64_t kOpset = 13;
  constexpr int64_t kIrVersionOfOpset = 7;
  onnx::ModelProto file;
  file.set_ir_version(kIrVersionOfOpset);
  file.add_opset_import()->set_version(kOpset);
  file.set_producer_name("dyseg");
  file.set_producer_version(DYSEG_VERSION);
  file.mutable_graph()->set_name(name);
  return file;
}

void save(onnx::ModelProto& file, const std::string& path) {
  remove_unused(*file.mutable_graph());
  onnx::checker::check_model(file);
  std::string bytes;
  if (!file.SerializeToString(&bytes)) throw InputError("cannot export the model: an ONNX file holds at most 2 GiB");
  write_file(path, bytes);
}

}  // namespace

void dyseg_export_onnx(const Model& model, const std::string& path, const ExportOptions& options,
                       const std::shared_ptr<const Dataset>& training_set) {
  const PlainOps in_elementary_ops;
  const std::vector<int64_t>& shape = options.input_shape;
  onnx::ModelProto file = start_file(model.card.model["type"].as_text());
  describe(file, model);
  onnx::GraphProto& content = *file.mutable_graph();
  declare(*content.add_input(), "image", onnx::TensorProto::FLOAT, model.network->in_channels(), shape);
  OnnxGraph graph(content);
  graph.has_fixed_size = !shape.empty();
  if (graph.has_fixed_size) graph.fixed_shapes["image"] = {shape[0], shape[1], shape[2], shape[3]};
  Preprocessing preprocessing(graph, model.card, "image", model.network->in_channels(),
                              shape.empty() ? std::nullopt : std::optional(Size2(shape[2], shape[3])));
  const Probes probes = probe(model, shape, preprocessing.plane());
  const Trace& trace = probes.traces()[0];
  const std::map<int, std::string> names = write_steps(graph, probes, preprocessing.output());
  add_outputs(content, graph, preprocessing.undo(names.at(trace.output), model.network->num_classes()), model, options);
  fold_batch_norms(content);
  remove_unused(content);
  if (options.dtype == "float16") halve_weights(content);
  if (options.dtype == "int8") {
    std::map<std::string, Extremes> ranges;
    const auto trace_at = [&](const Shape& crop) { return trace_network(model, crop); };
    for (const auto& [value, range] :
         calibrate(trace_at, trace, training_set, options.calibration_images, model.device))
      ranges[names.at(value)] = range;
    quantize(content, ranges);
  }
  save(file, path);
}

void dyseg_export_trace(const Trace& trace, const std::string& path, bool has_fixed_size) {
  onnx::ModelProto file = start_file("trace");
  onnx::GraphProto& content = *file.mutable_graph();
  OnnxGraph graph(content);
  graph.has_fixed_size = has_fixed_size;
  graph.publish(write_steps(graph, Probes(trace), "x").at(trace.output), "y");
  for (const auto& [value, name, index] :
       {std::tuple(content.add_input(), "x", Trace::kInput), {content.add_output(), "y", trace.output}}) {
    value->set_name(name);
    auto& tensor = *value->mutable_type()->mutable_tensor_type();
    tensor.set_elem_type(onnx::TensorProto::FLOAT);
    auto& shape = *tensor.mutable_shape();
    for (const int64_t extent : trace.shapes[index]) shape.add_dim()->set_dim_value(extent);
  }
  save(file, path);
}

}  // namespace dyseg

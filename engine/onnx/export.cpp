#include <onnx/checker.h>

#include <dyseg/engine/onnx/export.h>
#include <dyseg/engine/onnx/preprocessing.h>
#include <dyseg/engine/onnx/rewriting.h>
#include <dyseg/engine/onnx/steps.h>
#include <dyseg/framework/backend/memory_limit.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/support/files.h>

namespace dyseg {
namespace {

Trace trace_network(const Model& model, const Shape& image) {
  const auto full_sizes = [&](const Tensor& x) {
    Tensors outputs;
    for (const Logits& logits : model.task->own_of((*model.network)(x))) outputs.push_back(logits.full_size());
    return outputs;
  };
  const ModuleOnMeta on_meta(*model.network);
  Trace trace;
  dry_run_peak(Device::cpu(),
               [&] { trace = trace_of(full_sizes, empty(image, Device::meta()), on_meta.weights(true)); });
  return trace;
}

/// At every size that the network may meet.
Probes probe(const Model& model, const std::vector<int64_t>& input_shape, std::optional<Size2> plane) {
  const int64_t channels = model.network->in_channels();
  const auto trace_at = [&](const Shape& image) {
    const Size2 size = plane.value_or(Size2(image[2], image[3]));
    return trace_network(model, {image[0], channels, size.height, size.width});
  };
  return input_shape.empty() ? Probes(trace_at, channels) : Probes(trace_at(Shape(input_shape)));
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

void add_outputs(onnx::GraphProto& content, OnnxGraph& graph, const std::vector<std::string>& logits, const Task& task,
                 const ExportOptions& options) {
  const auto add = [&](const std::string& name, const std::string& value, int type, std::optional<int64_t> channels) {
    graph.publish(value, name);
    declare(*content.add_output(), name.c_str(), type, channels, options.input_shape);
  };
  const std::string& op = options.output_op;
  for (size_t i = 0; i < logits.size() && (op.empty() || op == "none"); ++i)
    add(task.outputs()[i].name, logits[i], onnx::TensorProto::FLOAT, task.outputs()[i].channels);
  if (op == "softmax")
    add("probabilities", task.onnx_probabilities(graph, logits), onnx::TensorProto::FLOAT, task.classes());
  if (!op.empty() && op != "argmax") return;
  const int type = op.empty() ? onnx::TensorProto::INT64 : onnx::TensorProto::INT32;  // The second is PaddleSeg's.
  const std::string labels = task.onnx_labels(graph, logits);
  const Shape shape = task.layout().batch_shape(1, 1);
  add("labels", op.empty() ? labels : graph.node("Cast", {labels}, {{"to", int64_t{type}}}), type,
      shape.rank() == 4 ? std::optional(shape[1]) : std::nullopt);
}

void describe(onnx::ModelProto& file, const Model& model) {
  const int64_t channels = model.network->in_channels();
  const std::string preprocessing = fmt::format(
      R"({{"in_graph": true, "layout": "NCHW", "channels": "{}", "value_range": {}, "transforms": {}, "before_graph": {}}})",
      channels == 3 ? "RGB" : "as stored", model.card.range.empty() ? "[[0, 255]]" : model.card.range.to_json(),
      model.card.transforms.to_json(), model.card.form.to_json());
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
  std::vector<std::string> logits;
  logits.reserve(trace.outputs.size());
  for (const int output : trace.outputs)
    logits.push_back(preprocessing.undo(names.at(output), trace.shapes[output][1]));
  add_outputs(content, graph, logits, *model.task, options);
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
  graph.publish(write_steps(graph, Probes(trace), "x").at(trace.outputs[0]), "y");
  for (const auto& [value, name, index] :
       {std::tuple(content.add_input(), "x", Trace::kInput), {content.add_output(), "y", trace.outputs[0]}}) {
    value->set_name(name);
    auto& tensor = *value->mutable_type()->mutable_tensor_type();
    tensor.set_elem_type(onnx::TensorProto::FLOAT);
    auto& shape = *tensor.mutable_shape();
    for (const int64_t extent : trace.shapes[index]) shape.add_dim()->set_dim_value(extent);
  }
  save(file, path);
}

}  // namespace dyseg

#include <onnx/checker.h>
#include <onnx/onnx_pb.h>

#include <dyseg/data/transforms/transform.h>
#include <dyseg/engine/infer/inference.h>
#include <dyseg/engine/infer/traced_pass.h>
#include <dyseg/engine/onnx/export.h>
#include <dyseg/engine/onnx/steps.h>
#include <dyseg/framework/backend/memory_limit.h>
#include <dyseg/framework/gradcheck.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

Tensor normalized(const Tensor& x, const Normalization& by) {
  return normalize_pixels(x, from_vector({x.size(1)}, by.mean, x.device()),
                          from_vector({x.size(1)}, by.deviation, x.device()));
}

Tensor transformed(const Tensor& x, const Value& config) {
  if (config["type"].as_text() == kAddsBackground) return x;
  const Transforms transform(Value::list({config}));
  const int64_t channels = x.size(1);
  if (const auto by = transform.final_normalization(channels)) return normalized(x, *by);
  const bool keeps_ratio = !config["keep_ratio"].is_null() && config["keep_ratio"].as_boolean();
  const bool bilinear = config["interp"].is_null() || config["interp"].as_text() == "LINEAR";
  if (config["type"].as_text() == "Resize" && !keeps_ratio && bilinear)
    return resize(x, transform.bounds(x.plane(), channels).size);
  throw InputError(
      "cannot export the transform {}: only Normalize and a bilinear Resize to a fixed size have an ONNX form. Give a "
      "--config whose val_dataset.transforms leave it out, and apply it before you call the model.",
      config["type"].as_text());
}

/// As (x / 255 - mean) / deviation, for which there is an op.
Tensor scaled(const Tensor& x, const ValueRange& range) {
  Normalization by;
  for (size_t c = 0; c < range.low.size(); ++c) {
    by.mean.push_back(static_cast<float>(range.low[c] / 255));
    by.deviation.push_back(static_cast<float>((range.high[c] - range.low[c]) / 255 / 255));
  }
  return normalized(x, by);
}

Tensor logits_of(const SegmentationModel& network, const ModelCard& card, const Tensor& image) {
  Tensor x = card.range.empty() ? image : scaled(image, card.range);
  std::vector<Tensor> before_resizing;
  for (const Value& config : card.transforms.as_list()) {
    if (config["type"].as_text() == "Resize") before_resizing.push_back(x);
    x = transformed(x, config);
  }
  Tensor logits = network(x).front().full_size();
  for (size_t i = before_resizing.size(); i-- > 0;) logits = resize_like(logits, before_resizing[i]);
  return logits;
}

/// In float32, and in elementary ops.
Probes probe(const Model& model) {
  const PlainOps plain;
  const auto weights = paired_weights(*model.twin, *model.network);
  const auto on_shapes = [&](const Shape& image) {
    Trace trace;
    const auto run = [&](const Tensor& input) { return logits_of(*model.twin, model.card, input); };
    dry_run_peak(Device::cpu(), [&] { trace = trace_of(run, empty(image, Device::meta()), weights); });
    return trace;
  };
  const int64_t channels = model.network->in_channels();
  if (twin_is_faithful(model)) return {on_shapes, channels, true};
  // What the model reads or makes outside any op may still be constant, but only values can tell.
  const auto run = [&](const Tensor& input) { return logits_of(*model.network, model.card, input); };
  return {[&](const Shape& image) { return trace_of(run, random_input(image, image.count(), model.device).detach()); },
          channels, false};
}

/// As [batch, channels, height, width], or without that axis.
void declare(onnx::ValueInfoProto& value, const char* name, int type, std::optional<int64_t> channels) {
  value.set_name(name);
  auto& tensor = *value.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(type);
  tensor.mutable_shape()->add_dim()->set_dim_param("batch");
  if (channels) tensor.mutable_shape()->add_dim()->set_dim_value(*channels);
  for (const char* axis : {"height", "width"}) tensor.mutable_shape()->add_dim()->set_dim_param(axis);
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

void save(const onnx::ModelProto& file, const std::string& path) {
  onnx::checker::check_model(file);
  std::string bytes;
  if (!file.SerializeToString(&bytes)) throw InputError("cannot export the model: an ONNX file holds at most 2 GiB");
  write_file(path, bytes);
}

}  // namespace

void dyseg_export_onnx(const Model& model, const std::string& path) {
  onnx::ModelProto file = start_file(model.card.model["type"].as_text());
  onnx::StringStringEntryProto& names = *file.add_metadata_props();
  names.set_key("class_names");
  names.set_value(model.card.to_metadata().at("class_names"));
  onnx::GraphProto& content = *file.mutable_graph();
  OnnxGraph graph(content);
  const std::string logits = write_steps(graph, probe(model), "image");
  graph.publish(logits, "logits");
  const bool overlapping = InferenceOptions(model.card.test_config).use_multilabel;
  graph.publish(
      overlapping ? graph.node("Cast", {graph.node("Greater", {logits, graph.number(0)})}, {{"to", OnnxWriter::kInt64}})
                  : graph.node("ArgMax", {logits}, {{"axis", 1L}, {"keepdims", 0L}}),
      "labels");
  declare(*content.add_input(), "image", onnx::TensorProto::FLOAT, model.network->in_channels());
  declare(*content.add_output(), "logits", onnx::TensorProto::FLOAT, model.network->num_classes());
  declare(*content.add_output(), "labels", onnx::TensorProto::INT64,
          overlapping ? std::optional(model.network->num_classes()) : std::nullopt);
  save(file, path);
}

void dyseg_export_trace(const Trace& trace, const std::string& path) {
  onnx::ModelProto file = start_file("trace");
  onnx::GraphProto& content = *file.mutable_graph();
  OnnxGraph graph(content);
  graph.publish(write_steps(graph, Probes(trace), "x"), "y");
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

#include <map>

#include <onnx/checker.h>
#include <onnx/onnx_pb.h>

#include <dyseg/data/transforms/transform.h>
#include <dyseg/engine/onnx/export.h>
#include <dyseg/engine/onnx/op_forms.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

Tensor transformed(const Tensor& x, const Value& config) {
  const Transforms transform(Value::list({config}));
  const int64_t channels = x.size(1);
  if (const auto by = transform.final_normalization(channels))
    return normalize_pixels(x, from_vector({channels}, by->mean, x.device()),
                            from_vector({channels}, by->deviation, x.device()));
  const bool keeps_ratio = !config["keep_ratio"].is_null() && config["keep_ratio"].as_boolean();
  const bool bilinear = config["interp"].is_null() || config["interp"].as_text() == "LINEAR";
  if (config["type"].as_text() == "Resize" && !keeps_ratio && bilinear)
    return resize(x, transform.bounds(x.plane(), channels).size);
  throw InputError(
      "cannot export the transform {}: only Normalize and a bilinear Resize to a fixed size have an ONNX form. Give a "
      "--config whose val_dataset.transforms leave it out, and apply it before you call the model.",
      config["type"].as_text());
}

Tensor logits_of(const Model& model, const Tensor& image) {
  Tensor x = image;
  std::vector<Tensor> before_resizing;
  for (const Value& config : model.card.transforms.as_list()) {
    if (config["type"].as_text() == "Resize") before_resizing.push_back(x);
    x = transformed(x, config);
  }
  Tensor logits = (*model.network)(x).front().full_size();
  for (size_t i = before_resizing.size(); i-- > 0;) logits = resize_like(logits, before_resizing[i]);
  return logits;
}

/// Returns the name of the trace's output.
std::string add_steps(OnnxGraph& graph, const Trace& trace) {
  std::map<int, std::string> names{{Trace::kAbsent, ""}, {Trace::kInput, "image"}};
  for (const Trace::Step& step : trace.steps) {
    std::vector<std::string> inputs;
    for (const int input : step.inputs) {
      if (!names.contains(input)) names[input] = graph.constant(trace.values[input]);
      inputs.push_back(names[input]);
    }
    names[step.output] = add_onnx_form(graph, step, inputs);
  }
  return names.at(trace.output);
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

void describe(onnx::ModelProto& file, const ModelCard& card) {
  constexpr int64_t kIrVersionOfOpset = 7;
  file.set_ir_version(kIrVersionOfOpset);
  file.add_opset_import()->set_version(kOnnxOpset);
  file.set_producer_name("dyseg");
  file.set_producer_version(DYSEG_VERSION);
  file.mutable_graph()->set_name(card.model["type"].as_text());
  onnx::StringStringEntryProto& names = *file.add_metadata_props();
  names.set_key("class_names");
  names.set_value(card.to_metadata().at("class_names"));
}

}  // namespace
}  // namespace dyseg

void dyseg_export_onnx(const dyseg::Model& model, const std::string& path) {
  const int64_t channels = model.network->in_channels();
  const auto run = [&](const dyseg::Tensor& image) { return dyseg::logits_of(model, image); };
  onnx::ModelProto file;
  dyseg::describe(file, model.card);
  onnx::GraphProto& content = *file.mutable_graph();
  dyseg::OnnxGraph graph(content);
  const std::string logits = dyseg::add_steps(graph, dyseg::trace_for_any_size(run, channels, model.device));
  graph.publish(logits, "logits");
  graph.publish(graph.node("ArgMax", {logits}, {{"axis", 1L}, {"keepdims", 0L}}), "labels");
  dyseg::declare(*content.add_input(), "image", onnx::TensorProto::FLOAT, channels);
  dyseg::declare(*content.add_output(), "logits", onnx::TensorProto::FLOAT, model.network->num_classes());
  dyseg::declare(*content.add_output(), "labels", onnx::TensorProto::INT64, std::nullopt);
  onnx::checker::check_model(file);

  std::string bytes;
  if (!file.SerializeToString(&bytes))
    throw dyseg::InputError("cannot export the model: an ONNX file holds at most 2 GiB");
  dyseg::write_file(path, bytes);
}

// Writes each case of each op as an ONNX file, with its input and its result in float64, for check_readers.py.
#include <set>

#include <dyseg/engine/onnx/export.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/graph/op_trial.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/support/on_demand.h>
#include <dyseg/ops/shapes.h>

#include "support/function_model.h"

using namespace dyseg;  // NOLINT(google-build-using-namespace)

namespace {

void write_values(const std::string& path, const exact::Array& array) {
  write_file(path, {reinterpret_cast<const char*>(array.values.data()), array.values.size() * sizeof(double)});
}

void announce(const std::string& stem, const std::string& name, const exact::Array& x, const exact::Array& y) {
  write_values(stem + ".x", x);
  write_values(stem + ".y", y);
  fmt::print("{}\t{}\t{}\t{}\n", stem, name, x.shape, y.shape);
}

/// Notes the forms that the file holds. A case that has no form is left out.
void write_case(const OpTrial& trial, const std::string& stem, bool has_fixed_size,
                std::set<const OpDescription*>& written) {
  const PlainOps plain;
  const Trace trace = trace_of([&](const Tensor& /*input*/) { return Tensors{trial.run()}; }, trial.leaves[0]);
  try {
    DYSEG_PART_FUNCTION("onnx", dyseg_export_trace)(trace, stem + ".onnx", has_fixed_size);
  } catch (const InputError&) {
    return;
  }
  for (const Trace::Step& step : trace.steps) written.insert(step.call.op);
  announce(stem, trial.name, trial.arrays[0], trial.expected());
}

/// Each of its sizes takes another kind of formula.
Tensor with_sizes_in_numbers(const Tensor& image) {
  const auto [height, width] = image.plane();
  const Tensor tokens = softmax(reshape(image, {image.size(0) * 3, height * width}), 1);
  const Tensor doubled = resize_nearest(reshape(tokens, image.shape()), {2 * height + 1, (width + 2) / 3});
  return crop(to_plane(to_tokens(doubled), doubled.plane()), {height / 5, 1}, {height, width / 4});
}

void write_model_at_other_sizes(const std::string& folder) {
  Model model = test::FunctionModel::of(with_sizes_in_numbers);
  model.card.transforms = Value::list({});
  for (const Shape& shape : {Shape{1, 3, 21, 50}, {3, 3, 78, 19}, {2, 3, 45, 45}}) {
    const std::string stem = fmt::format("{}/sizes_{}", folder, shape[0]);
    DYSEG_PART_FUNCTION("onnx", dyseg_export_onnx)(model, stem + ".onnx", {}, nullptr);
    const exact::Array x = draw_values({shape}, RandomKey(1));
    exact::Array y(shape);
    std::ranges::copy((*model.network)(tensor_of(x, Device::cpu())).front().full_size().to_vector(), y.values.begin());
    announce(stem, "sizes_in_numbers", x, y);
  }
}

}  // namespace

int main(int /*count*/, char** arguments) try {
  std::set<const OpDescription*> written;
  write_model_at_other_sizes(arguments[1]);
  int number = 0;
  for (const OpDescription* op : described_ops()) {
    for (const OpCase& each : op->cases()) {
      for (const bool has_fixed_size : {false, true})
        write_case({*op, each, Device::cpu(), false}, fmt::format("{}/{}", arguments[1], number++), has_fixed_size,
                   written);
    }
  }
  for (const OpDescription* op : described_ops())
    DYSEG_CHECK(op->onnx == nullptr || written.contains(op), "no case runs the ONNX form of {}", op->name);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}

#include <dyseg/framework/graph/op_trial.h>

namespace dyseg {

using enum OpCase::Input::Kind;

exact::Array draw_values(const OpCase::Input& input, RandomKey key) {
  if (input.kind == Absent) return {};
  exact::Array array(input.shape);
  for (int64_t i = 0; i < input.shape.count(); ++i) {
    if (input.kind == Normal || input.kind == Weight) {
      array.values[i] = key.normal(i) * static_cast<float>(input.range);
    } else if (input.kind == Positive || input.kind == Fixed) {
      array.values[i] = 0.5F + key.uniform(i);
    } else {
      const bool is_ignored = input.kind == Labels && key.derive("ignored").uniform(i) < 0.25;
      array.values[i] = is_ignored ? 255 : static_cast<double>(key.bits(i) % input.range);
    }
  }
  return array;
}

Tensor tensor_of(const exact::Array& array, Device device) {
  return from_vector(array.shape, std::vector<float>(array.values.begin(), array.values.end()), device);
}

OpTrial::OpTrial(const OpDescription& description, const OpCase& test_case, Device device, bool bf16)
    : op(description), given(test_case), name(description.name) {
  for (const OpCase::Input& input : given.inputs) name += input.kind == Absent ? " -" : fmt::format(" {}", input.shape);
  for (const Attribute& attribute : given.attributes) name += fmt::format(" {}={}", attribute.name, attribute.value);
  key = RandomKey(1).derive(name);
  for (const OpCase::Input& input : given.inputs) {
    exact::Array& array = arrays.emplace_back(draw_values(input, key.derive(std::ssize(arrays))));
    Tensor& leaf = leaves.emplace_back();
    if (input.kind == Classes || input.kind == Labels) {
      leaf = cast(tensor_of(array, device), DType::Int32);
    } else if (input.kind != Absent) {
      if (bf16) array = exact::map(array, [](double v) { return static_cast<float>(BFloat16(static_cast<float>(v))); });
      leaf = tensor_of(array, device);
      leaf.set_stop_gradient(input.kind == Fixed);
    }
  }
}

Tensor OpTrial::run(DType dtype) const {
  Tensors inputs = leaves;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (given.inputs[i].kind == Normal || given.inputs[i].kind == Positive) inputs[i] = cast(inputs[i], dtype);
  }
  return op.run(inputs, given.attributes);
}

}  // namespace dyseg

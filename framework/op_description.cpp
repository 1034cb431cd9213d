#include <algorithm>

#include <dyseg/framework/op_description.h>

namespace dyseg {
namespace {

std::vector<const OpDescription*>& descriptions() {
  static std::vector<const OpDescription*> all;
  return all;
}

/// It starts on the stride, so that the op's windows fall where they do in the whole plane.
std::pair<int64_t, int64_t> window_source(int64_t first, int64_t end, int64_t length, int64_t extent, int64_t stride,
                                          int64_t padding) {
  const int64_t start = std::clamp<int64_t>(first * stride - padding, 0, length - 1) / stride * stride;
  return {start, std::clamp((end - 1) * stride - padding + extent, start + 1, length)};
}

}  // namespace

double Attributes::number(std::string_view name) const {
  const auto found = std::ranges::find(*this, name, &Attribute::name);
  DYSEG_CHECK(found != end(), "there is no attribute '{}'", name);
  return found->value;
}

bool Attributes::flag(std::string_view name) const {
  return std::ranges::any_of(*this, [&](const Attribute& own) { return own.name == name && own.value != 0; });
}

std::vector<int64_t> Attributes::list(std::string_view name) const {
  std::vector<int64_t> values;
  for (const Attribute& own : *this) {
    if (own.name == name) values.push_back(static_cast<int64_t>(own.value));
  }
  return values;
}

Reach Reach::of_pixel(const OpCall& call) {
  if (call.output.rank() != 4) return {};
  const auto source = [call](size_t input, const Box& box) -> std::optional<Box> {
    if (call.inputs[input].rank() != 4) return std::nullopt;
    const auto [height, width] = plane_of(call.inputs[input]);  // An extent of 1 is broadcast.
    return Box{height == 1 ? 0 : box.top, width == 1 ? 0 : box.left, std::min(box.height, height),
               std::min(box.width, width)};
  };
  return {Kind::Local, source,
          [call](const Tensors& sources, const Box& /*box*/) { return call.op->run(sources, call.attributes); }};
}

Reach Reach::of_window(const OpCall& call, Size2 extent, Size2 stride, Size2 padding) {
  const auto held = [=, plane = plane_of(call.inputs[0])](const Box& box) {
    const auto [top, bottom] =
        window_source(box.top, box.bottom(), plane.height, extent.height, stride.height, padding.height);
    const auto [left, right] =
        window_source(box.left, box.right(), plane.width, extent.width, stride.width, padding.width);
    return Box::between({top, left}, {bottom, right});
  };
  Reach reach = of_pixel(call);
  reach.source = [=](size_t input, const Box& box) { return input == 0 ? std::optional(held(box)) : std::nullopt; };
  reach.corner = [=](const Box& box) { return Size2(held(box).top / stride.height, held(box).left / stride.width); };
  return reach;
}

std::string OnnxWriter::number(double value) {
  return constant(from_vector({}, std::vector{static_cast<float>(value)}));
}

std::string OnnxWriter::integers(const std::vector<int64_t>& values) {
  return constant(from_vector({std::ssize(values)}, values));
}

std::string OnnxWriter::extents(const std::string& value, const std::vector<int64_t>& axes) {
  return node("Gather", {node("Shape", {value}), integers(axes)});
}

DescribedOp::DescribedOp(const OpDescription& description) : OpDescription(description) {
  descriptions().push_back(this);
}

const std::vector<const OpDescription*>& described_ops() { return descriptions(); }

const OpDescription& described_op(std::string_view name) {
  const auto found = std::ranges::find(descriptions(), name, &OpDescription::name);
  DYSEG_CHECK(found != descriptions().end(), "no op '{}' is described", name);
  return **found;
}

}  // namespace dyseg

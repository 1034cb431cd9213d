#include <algorithm>

#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {

OpCases on_maps(void (*add)(OpCases&, const Shape&)) {
  OpCases cases;
  // Odd sizes; one channel; channels that pass a vector's width without filling the next; whole vectors; and enough
  // work for threads.
  for (const Shape& x : {Shape{2, 3, 5, 7}, {3, 1, 7, 3}, {1, 37, 3, 5}, {2, 16, 4, 5}, {2, 9, 33, 35}}) add(cases, x);
  return cases;
}

OpCases on_any_shape(void (*add)(OpCases&, const Shape&)) {
  OpCases cases = on_maps(add);
  for (const Shape& x : {Shape{5, 7}, {3, 5, 7}}) add(cases, x);
  return cases;
}

OpCases single_inputs() {
  return on_maps([](OpCases& cases, const Shape& x) {
    for (const int64_t deviation : {1, 4, 20}) cases.push_back({{{x, Drawn::Normal, deviation}}});
  });
}

OpCases operand_pairs() {
  OpCases cases = on_maps([](OpCases& all, const Shape& x) { all.push_back({{{x}, {x, Drawn::Positive}}}); });
  for (const Shape& right : {Shape{1, 3, 1, 1}, {5, 7}, {}})
    cases.push_back({{{{2, 3, 5, 7}}, {right, Drawn::Positive}}});
  cases.push_back({{{{2, 1, 5, 1}}, {{1, 3, 1, 7}, Drawn::Positive}}});
  cases.push_back({{{{5, 7}}, {{7}, Drawn::Positive}}});
  return cases;
}

OpCase::Input labels_for(const Shape& x) { return {{x[0], x[2], x[3]}, Drawn::Labels, x[1]}; }

Array exactly(std::string_view op, const Arrays& inputs, const Attributes& attributes) {
  return described_op(op).reference(inputs, attributes);
}

std::string range_form(OnnxWriter& writer, const std::string& end) {
  const auto scalar = [&](int64_t value) { return writer.constant(from_vector({}, Integers{value})); };
  return writer.node("Range", {scalar(0), end, scalar(1)});
}

Reach broadcast_reach(const OpCall& call) {
  const auto spans_plane = [](const Shape& input) { return input.rank() < 4 && input.count() > 1; };
  return std::ranges::any_of(call.inputs, spans_plane) ? Reach() : Reach::of_pixel(call);
}

Reach axis_reach(const OpCall& call) { return call.attributes.axis() < 2 ? Reach::of_pixel(call) : Reach(); }

Attributes axes_attributes(const std::vector<int>& axes) {
  Attributes attributes;
  for (const int axis : axes) attributes.emplace_back("axis", axis);
  return attributes;
}

std::vector<int> axes_of(const Attributes& attributes) {
  const Integers axes = attributes.list("axis");
  return {axes.begin(), axes.end()};
}

Reach reduction_reach(const OpCall& call) {
  const std::vector<int> axes = axes_of(call.attributes);
  const bool over_rows = call.output.rank() == 0 || std::ranges::count(axes, 2) > 0;
  const bool over_columns = call.output.rank() == 0 || std::ranges::count(axes, 3) > 0;
  if (call.inputs[0].rank() != 4 || over_rows != over_columns) return {};
  if (!over_rows) return Reach::of_pixel(call);
  return {Reach::Kind::Pooled, [](size_t /*input*/, const Box& box) { return std::optional(box); },
          [call](const Tensors& sources, const Box& /*box*/) { return call.op->run(sources, call.attributes); }};
}

OpCases reduction_cases() {
  return on_any_shape([](OpCases& cases, const Shape& x) {
    for (int axis = 0; axis < x.rank(); ++axis) cases.push_back({{{x}}, axes_attributes({axis})});
    if (x.rank() < 4) return;
    for (const std::vector<int>& axes : {std::vector{0, 2, 3}, {2, 3}})
      cases.push_back({{{x, Drawn::Positive}}, axes_attributes(axes)});
  });
}

Array exact_reduction(const Array& x, const std::vector<int>& axes, double first, double (*join)(double, double)) {
  Shape shape = x.shape;
  for (const int axis : axes) shape = shape.with(axis, 1);
  Array result(shape);
  std::ranges::fill(result.values, first);
  exact::visit(x.shape, [&](const Index& i) { result.values[result.offset(i)] = join(result.at(i), x.at(i)); });
  return result;
}

Attributes pool_attributes(const PoolOptions& options) {
  return {{"kernel_h", options.kernel.height},   {"kernel_w", options.kernel.width},
          {"stride_h", options.stride.height},   {"stride_w", options.stride.width},
          {"padding_h", options.padding.height}, {"padding_w", options.padding.width},
          {"ceil_mode", options.ceil_mode}};
}

PoolOptions pool_options(const Attributes& a) {
  return {a.pair("kernel"), a.pair("stride"), a.pair("padding"), a.flag("ceil_mode")};
}

Reach pool_reach(const OpCall& call) {
  const PoolOptions options = pool_options(call.attributes);
  return Reach::of_window(call, options.kernel, options.stride, options.padding);
}

std::string pool_form(const char* type, const OpCall& call, OnnxWriter& writer) {
  const auto [kernel, stride, padding, ceil_mode] = pool_options(call.attributes);
  return writer.node(type, writer.inputs,
                     {{"kernel_shape", Integers{kernel.height, kernel.width}},
                      {"strides", Integers{stride.height, stride.width}},
                      {"pads", Integers{padding.height, padding.width, padding.height, padding.width}},
                      {"ceil_mode", int64_t{ceil_mode}}});
}

OpCases pool_cases() {
  return on_maps([](OpCases& cases, const Shape& x) {
    for (const PoolOptions& options : {PoolOptions{3, 2, 1}, {2, 2, 0, true}, {{2, 1}, {3, 2}}})
      cases.push_back({{{x}}, pool_attributes(options)});
  });
}

Array exact_pool(const Array& x, const Attributes& attributes, double (*reduce)(const std::vector<double>&)) {
  const PoolOptions o = pool_options(attributes);
  // A window fits the padded plane or, in ceil mode, follows one that does not reach its end.
  const auto windows = [&](int64_t length, int64_t kernel, int64_t stride, int64_t padding) {
    int64_t count = 0;
    for (int64_t start = -padding; start < length; start += stride)
      count += start + kernel <= length + padding || (o.ceil_mode && start - stride + kernel < length + padding);
    return count;
  };
  const Size2 plane(windows(x.shape[2], o.kernel.height, o.stride.height, o.padding.height),
                    windows(x.shape[3], o.kernel.width, o.stride.width, o.padding.width));
  return exact::generate(with_plane(x.shape, plane), [&](const Index& i) {
    const Box window = Box{i[2] * o.stride.height - o.padding.height, i[3] * o.stride.width - o.padding.width,
                           o.kernel.height, o.kernel.width} &
                       Box::of(plane_of(x.shape));
    std::vector<double> cells;
    for (int64_t row = window.top; row < window.bottom(); ++row) {
      for (int64_t column = window.left; column < window.right(); ++column)
        cells.push_back(x.at({i[0], i[1], row, column}));
    }
    return reduce(cells);
  });
}

Attributes conv_attributes(const ConvOptions& options) {
  return {{"stride_h", options.stride.height},
          {"stride_w", options.stride.width},
          {"padding_h", options.padding.height},
          {"padding_w", options.padding.width},
          {"dilation_h", options.dilation.height},
          {"dilation_w", options.dilation.width},
          {"groups", options.groups},
          {"same_padding", options.same_padding}};
}

ConvOptions conv_options(const Attributes& a) {
  return {a.pair("stride"), a.pair("padding"), a.pair("dilation"), a.integer("groups"), a.flag("same_padding")};
}

std::vector<OnnxWriter::Setting> conv_settings(const Attributes& attributes) {
  const auto [stride, padding, dilation, groups, same_padding] = conv_options(attributes);
  return {{"strides", Integers{stride.height, stride.width}},
          same_padding
              ? OnnxWriter::Setting("auto_pad", std::string("SAME_UPPER"))
              : OnnxWriter::Setting("pads", Integers{padding.height, padding.width, padding.height, padding.width}),
          {"dilations", Integers{dilation.height, dilation.width}},
          {"group", groups}};
}

Array exact_norm_of(const Array& x, const Arrays& inputs, size_t first, const Attributes& attributes) {
  const Array shortcut = first + 4 < inputs.size() && inputs[first + 4].shape == x.shape ? inputs[first + 4] : Array();
  return exactly("batch_norm", {x, inputs[first], inputs[first + 1], inputs[first + 2], inputs[first + 3], shortcut},
                 attributes);
}

Attributes resize_attributes(Size2 size, bool align_corners) {
  return {{"height", size.height}, {"width", size.width}, {"align_corners", align_corners}};
}

Size2 resized_plane(const Attributes& attributes) {
  return {attributes.integer("height"), attributes.integer("width")};
}

OpCases resize_cases() {
  return on_maps([](OpCases& cases, const Shape& x) {
    for (const bool corners : {false, true}) {
      for (const Size2 size : {Size2(41, 23), Size2(2, 9), Size2(1, 1), plane_of(x)})
        cases.push_back({{{x}}, resize_attributes(size, corners)});
    }
  });
}

std::string resize_form(const char* mode, const OpCall& call, OnnxWriter& writer, std::string plane) {
  const std::string x = writer.inputs[0];
  if (plane.empty()) plane = writer.node("Concat", {writer.sizes("height"), writer.sizes("width")}, {{"axis", 0L}});
  const std::string size = writer.node("Concat", {writer.extents(x, {0, 1}), plane}, {{"axis", 0L}});
  const std::string corners = call.attributes.flag("align_corners") ? "align_corners" : "half_pixel";
  return writer.node("Resize", {x, "", "", size},
                     {{"mode", std::string(mode)}, {"coordinate_transformation_mode", corners}});
}

double exact_position(int64_t j, int64_t in, int64_t out, bool align_corners) {
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  if (align_corners) return out == 1 ? 0 : real(j * (in - 1)) / real(out - 1);
  return (real(j) + 0.5) * real(in) / real(out) - 0.5;
}

}  // namespace dyseg

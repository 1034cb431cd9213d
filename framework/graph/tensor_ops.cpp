// The calls of tensor.h that are ops. Most of their callers need no gradient, and are spared the recording.
#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/graph/trace.h>
#include <dyseg/framework/memory/tensor_impl.h>
#include <dyseg/framework/op_description.h>
#include <dyseg/framework/scopes.h>

namespace dyseg {
namespace {

bool needs_gradient(const Tensor& x) { return x.requires_grad() && !NoGrad::active(); }
bool is_watched(const Tensor& x) { return needs_gradient(x) || is_tracing(); }
bool is_floating(DType dtype) { return dtype == DType::Float32 || dtype == DType::BFloat16; }
DType type_of(const Attributes& attributes) { return static_cast<DType>(attributes.integer("to")); }

std::string view_form(const OpCall& call, OnnxWriter& out) {
  using Axes = std::vector<int64_t>;
  const Axes stored_order{0, 2, 3, 1};
  std::string x = out.inputs[0];
  if (call.inputs[0].rank() == 4) x = out.node("Transpose", {x}, {{"perm", stored_order}});
  if (call.output.rank() < 4) return out.node("Reshape", {x, out.sizes("extent")});
  x = out.node("Reshape", {x, out.node("Gather", {out.sizes("extent"), out.integers(stored_order)})});
  return out.node("Transpose", {x}, {{"perm", Axes{0, 3, 1, 2}}});
}

exact::Array exact_view(const exact::Arrays& in, const Attributes& attributes) {
  const auto position = [](const exact::Array& x, const exact::Index& i) -> int64_t {
    const Shape& s = x.shape;
    return s.rank() == 4 ? ((i[0] * s[2] + i[2]) * s[3] + i[3]) * s[1] + i[1] : static_cast<int64_t>(x.offset(i));
  };
  std::vector<double> stored(in[0].values.size());
  exact::visit(in[0].shape, [&](const exact::Index& i) { stored[position(in[0], i)] = in[0].at(i); });
  const exact::Array result{Shape(attributes.list("extent"))};
  return exact::generate(result.shape, [&](const exact::Index& i) { return stored[position(result, i)]; });
}

const DescribedOp kView({
    .name = "view",
    .run = [](const Tensors& in, const Attributes& a) { return in[0].view(Shape(a.list("extent"))); },
    .reach = Reach::global,
    .onnx = view_form,
    .cases =
        [] {
          OpCases cases;
          for (const Shape& from : {Shape{2, 3, 5, 4}, {2, 20, 3}}) {
            for (const Shape& to : {Shape{2, 3, 2, 10}, {2, 20, 3}, {120}}) cases.push_back({{{from}}, extents_of(to)});
          }
          return cases;
        },
    .reference = exact_view,
});

const DescribedOp kConvert({
    .name = "convert",
    .run = [](const Tensors& in, const Attributes& a) { return cast(in[0], type_of(a)); },
    .reach = Reach::of_pixel,
    .onnx =
        [](const OpCall& call, OnnxWriter& out) {
          if (is_floating(type_of(call.attributes))) return out.node("Identity", out.inputs);
          return out.node("Cast", {out.node("Cast", out.inputs, {{"to", OnnxWriter::kInt64}})},
                          {{"to", OnnxWriter::kFloat}});
        },
    .cases =
        [] {
          using enum OpCase::Input::Kind;
          return OpCases{{{{{2, 8, 3, 5}}}, {{"to", DType::Float32}}},
                         {{{{2, 8, 3, 5}, Classes, 200}}, {{"to", DType::BFloat16}}},
                         {{{{3, 5}, Fixed}}, {{"to", DType::Int32}}}};
        },
    .reference =
        [](const exact::Arrays& in, const Attributes& a) {
          return is_floating(type_of(a)) ? in[0] : exact::map(in[0], [](double v) { return static_cast<int64_t>(v); });
        },
});

}  // namespace

Tensor Tensor::view(const Shape& shape) const {
  DYSEG_CHECK(shape.count() == count(), "cannot view {} as {}", this->shape(), shape);
  if (shape == this->shape() && is_watched(*this)) return *this;
  Tensor viewed = tensor_on(impl().storage, shape, dtype());
  if (!is_watched(*this)) return viewed;
  const Op op(kView, {*this}, extents_of(shape));
  return op.record(viewed, [from = this->shape()](const Tensor& dy, Grads& grads) { grads.add(0, dy.view(from)); });
}

Tensor cast(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (!is_watched(x)) return converted_values(x, dtype);
  const Op op(kConvert, {x}, {{"to", dtype}});
  if (!is_floating(dtype)) return op.record(converted_values(x, dtype));
  return op.record(converted_values(x, dtype),
                   [from = x.dtype()](const Tensor& dy, Grads& grads) { grads.add(0, cast(dy, from)); });
}

Tensor Tensor::clone() const { return elements(0, shape()); }

Tensor Tensor::elements(int64_t first, const Shape& shape) const {
  Tensor copy = copied_elements(*this, first, shape);
  if (!needs_gradient(*this)) return copy;
  return Op("copy", {*this}).record(copy, [first, from = this->shape()](const Tensor& dy, Grads& grads) {
    if (dy.count() == from.count()) return grads.add(0, dy.view(from));
    Tensor dx = zeros(from, dy.device(), dy.dtype());
    backend(dy.device())
        .copy(static_cast<char*>(dx.mutable_raw()) + first * size_of(dy.dtype()), dy.raw(), dy.bytes(),
              Transfer::WithinDevice);
    grads.add(0, std::move(dx));
  });
}

Tensor Tensor::to(Device device) const {
  if (!needs_gradient(*this)) return moved_values(*this, device);
  if (device == this->device()) return *this;
  return Op("to", {*this}).record(moved_values(*this, device), [from = this->device()](const Tensor& dy, Grads& grads) {
    grads.add(0, dy.to(from));
  });
}

}  // namespace dyseg

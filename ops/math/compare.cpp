#include <dyseg/ops/elementwise.h>
#include <dyseg/ops/ops.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {
namespace {

struct Holds {
  Comparison comparison;
  template <class T>
  DYSEG_HD uint8_t operator()(T a, T b) const {
    switch (comparison) {
      case Comparison::Less:
        return a < b;
      case Comparison::LessEqual:
        return a <= b;
      case Comparison::Equal:
        return a == b;
      case Comparison::NotEqual:
        return a != b;
      case Comparison::GreaterEqual:
        return a >= b;
      case Comparison::Greater:
        return a > b;
    }
    return 0;
  }
};

Comparison comparison_of(const Attributes& attributes) {
  return static_cast<Comparison>(attributes.integer("comparison"));
}

const DescribedOp kCompare({
    .name = "compare",
    .run = [](const Tensors& in, const Attributes& a) { return compare(in[0], comparison_of(a), in[1]); },
    .reach = broadcast_reach,
    .onnx =
        [](const OpCall& call, OnnxWriter& out) {
          constexpr const char* kTypes[] = {"Less", "LessOrEqual", "Equal", "Equal", "GreaterOrEqual", "Greater"};
          std::string holds = out.node(kTypes[call.attributes.integer("comparison")], out.inputs);
          if (comparison_of(call.attributes) == Comparison::NotEqual) holds = out.node("Not", {holds});
          return out.node("Cast", {holds}, {{"to", OnnxWriter::kFloat}});
        },
    .cases =
        [] {
          OpCases cases;
          for (int comparison = 0; comparison < 6; ++comparison) {
            cases.push_back(
                {{{{2, 5, 7}, Drawn::Classes, 3}, {{5, 1}, Drawn::Classes, 3}}, {{"comparison", comparison}}});
            cases.push_back({{{{2, 3, 5, 7}}, {{2, 3, 5, 7}}}, {{"comparison", comparison}}});
          }
          return cases;
        },
    .reference =
        [](const Arrays& in, const Attributes& a) {
          return exact::zip(in[0], in[1], [&](double u, double v) {
            return std::array{(u < v), u <= v, u == v, u != v, u >= v, (u > v)}[a.integer("comparison")];
          });
        },
    .has_gradient = false,
});

}  // namespace

Tensor compare(const Tensor& a, Comparison comparison, const Tensor& b) {
  const Op op(kCompare, {a, b}, {{"comparison", static_cast<int>(comparison)}});
  const Holds holds{comparison};
  return op.record(a.dtype() == DType::Int32 ? elementwise<int32_t>(holds, a, b) : elementwise<float>(holds, a, b));
}

// In float, so that integers compare rightly with a fraction.
Tensor compare(const Tensor& a, Comparison comparison, float number) {
  return compare(cast(a.detach(), DType::Float32), comparison, full({}, number, a.device()));
}

}  // namespace dyseg

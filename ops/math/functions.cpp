// Functions of one number. Each is a rule: its value, its slope, its definition and its ONNX form.
#include <cmath>
#include <numbers>

#include <dyseg/framework/backend/kernel_math.h>
#include <dyseg/ops/math.h>
#include <dyseg/ops/math/gelu.h>
#include <dyseg/ops/support/chain_rule.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {
namespace {

struct Exp {
  DYSEG_HD float operator()(float x) const { return expf(x); }
  DYSEG_HD float operator()(float x, float dy) const { return dy * expf(x); }
  static double exactly(double x) { return std::exp(x); }
  static std::string form(OnnxWriter& out) { return out.node("Exp", out.inputs); }
};

struct Log {
  DYSEG_HD float operator()(float x) const { return logf(x); }
  DYSEG_HD float operator()(float x, float dy) const { return dy / x; }
  static double exactly(double x) { return std::log(x); }
  static std::string form(OnnxWriter& out) { return out.node("Log", out.inputs); }
};

struct Sqrt {
  DYSEG_HD float operator()(float x) const { return sqrtf(x); }
  DYSEG_HD float operator()(float x, float dy) const { return 0.5F * dy / sqrtf(x); }
  static double exactly(double x) { return std::sqrt(x); }
  static std::string form(OnnxWriter& out) { return out.node("Sqrt", out.inputs); }
};

struct Tanh {
  DYSEG_HD float operator()(float x) const { return tanhf(x); }
  DYSEG_HD float operator()(float x, float dy) const { return 4 * dy * logistic(2 * x) * logistic(-2 * x); }
  static double exactly(double x) { return std::tanh(x); }
  static std::string form(OnnxWriter& out) { return out.node("Tanh", out.inputs); }
};

struct Gelu : GeluRule {
  static double exactly(double x) { return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2; }
  static std::string form(OnnxWriter& out) {
    const std::string erf = out.node("Erf", {out.node("Div", {out.inputs[0], out.number(std::numbers::sqrt2)})});
    return out.node("Mul", {out.node("Mul", {out.inputs[0], out.node("Add", {erf, out.number(1)})}), out.number(0.5)});
  }
};

struct Silu {
  DYSEG_HD float operator()(float x) const { return x * logistic(x); }
  DYSEG_HD float operator()(float x, float dy) const { return dy * logistic(x) * (1 + x * logistic(-x)); }
  static double exactly(double x) { return x / (1 + std::exp(-x)); }
  static std::string form(OnnxWriter& out) { return out.node("Mul", {out.inputs[0], out.node("Sigmoid", out.inputs)}); }
};

struct HardSwish {
  DYSEG_HD float operator()(float x) const { return x <= -3 ? 0 : x > 3 ? x : x * (x + 3) / 6; }
  DYSEG_HD float operator()(float x, float dy) const { return x <= -3 ? 0 : x > 3 ? dy : dy * (x / 3 + 0.5F); }
  static double exactly(double x) { return x * std::clamp(x + 3, 0.0, 6.0) / 6; }
  static std::string form(OnnxWriter& out) {
    return out.node("Mul", {out.inputs[0], out.node("HardSigmoid", out.inputs, {{"alpha", 1.0F / 6}, {"beta", 0.5F}})});
  }
};

template <class Rule>
Tensor record_rule(const OpDescription& description, const Tensor& x) {
  const Op op(description, {x});
  return op.record(elementwise(Rule{}, x),
                   [x = save(x)](const Tensor& dy, Grads& grads) { grads.add(0, map_gradient(Rule{}, x.get(), dy)); });
}

template <class Rule, Tensor (*Function)(const Tensor&)>
OpDescription describe(const char* name, OpCases (*cases)()) {
  return {.name = name,
          .run = [](const Tensors& in, const Attributes& /*a*/) { return Function(in[0]); },
          .reach = Reach::of_pixel,
          .onnx = [](const OpCall& /*call*/, OnnxWriter& out) { return Rule::form(out); },
          .cases = cases,
          .reference = [](const Arrays& in, const Attributes& /*a*/) { return exact::map(in[0], Rule::exactly); }};
}

OpCases positive_inputs() {
  return on_maps([](OpCases& cases, const Shape& x) { cases.push_back({{{x, Drawn::Positive}}}); });
}
OpCases small_inputs() {
  return on_maps([](OpCases& cases, const Shape& x) { cases.push_back({{{x, Drawn::Normal, 2}}}); });
}

const DescribedOp kExp(describe<Exp, exp>("exp", small_inputs));
const DescribedOp kLog(describe<Log, log>("log", positive_inputs));
const DescribedOp kSqrt(describe<Sqrt, sqrt>("sqrt", positive_inputs));
const DescribedOp kTanh(describe<Tanh, tanh>("tanh", single_inputs));
const DescribedOp kGelu(describe<Gelu, gelu>("gelu", single_inputs));
const DescribedOp kSilu(describe<Silu, silu>("silu", single_inputs));
const DescribedOp kHardSwish(describe<HardSwish, hard_swish>("hard_swish", single_inputs));

}  // namespace

Tensor exp(const Tensor& x) { return record_rule<Exp>(kExp, x); }
Tensor log(const Tensor& x) { return record_rule<Log>(kLog, x); }
Tensor sqrt(const Tensor& x) { return record_rule<Sqrt>(kSqrt, x); }
Tensor tanh(const Tensor& x) { return record_rule<Tanh>(kTanh, x); }
Tensor gelu(const Tensor& x) { return record_rule<Gelu>(kGelu, x); }
Tensor silu(const Tensor& x) { return record_rule<Silu>(kSilu, x); }
Tensor hard_swish(const Tensor& x) { return record_rule<HardSwish>(kHardSwish, x); }

}  // namespace dyseg

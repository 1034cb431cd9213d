// Functions of one number. Each is a rule: its value, its slope, its definition and its ONNX form.
#include <cmath>
#include <numbers>

#include <dyseg/framework/backend/kernel_math.h>
#include <dyseg/ops/math.h>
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

struct Abs {
  DYSEG_HD float operator()(float x) const { return fabsf(x); }
  DYSEG_HD float operator()(float x, float dy) const { return x > 0 ? dy : x < 0 ? -dy : 0; }
  static double exactly(double x) { return std::abs(x); }
  static std::string form(OnnxWriter& out) { return out.node("Abs", out.inputs); }
};

struct Pow {
  float exponent;
  DYSEG_HD float operator()(float x) const { return powf(x, exponent); }
  DYSEG_HD float operator()(float x, float dy) const {
    return exponent == 0 ? 0 : dy * exponent * powf(x, exponent - 1);
  }
};

struct Clamp {
  float least, most;
  DYSEG_HD float operator()(float x) const { return x < least ? least : x > most ? most : x; }
  DYSEG_HD float operator()(float x, float dy) const { return x >= least && x <= most ? dy : 0; }
};

template <class Rule>
Tensor record_rule(const Op& op, Rule rule = {}) {
  return op.record(elementwise(rule, op.inputs()[0]), [rule, x = save(op.inputs()[0])](const Tensor& dy, Grads& grads) {
    grads.add(0, map_gradient(rule, x.get(), dy));
  });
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
const DescribedOp kAbs(describe<Abs, abs>("abs", small_inputs));

const DescribedOp kPow({
    .name = "pow",
    .run = [](const Tensors& in, const Attributes& a) { return pow(in[0], a.real("exponent")); },
    .reach = Reach::of_pixel,
    .onnx =
        [](const OpCall& call, OnnxWriter& out) {
          return out.node("Pow", {out.inputs[0], out.number(call.attributes.number("exponent"))});
        },
    .cases =
        [] {
          return OpCases{{{{{2, 3, 5, 7}}}, {{"exponent", 3}}},
                         {{{{2, 16, 4, 5}, Drawn::Positive}}, {{"exponent", -0.5}}}};
        },
    .reference =
        [](const Arrays& in, const Attributes& a) {
          return exact::map(in[0], [exponent = a.number("exponent")](double v) { return std::pow(v, exponent); });
        },
});

const DescribedOp kClamp({
    .name = "clamp",
    .run = [](const Tensors& in, const Attributes& a) { return clamp(in[0], a.real("least"), a.real("most")); },
    .reach = Reach::of_pixel,
    .onnx =
        [](const OpCall& call, OnnxWriter& out) {
          return out.node("Clip", {out.inputs[0], out.number(call.attributes.number("least")),
                                   out.number(call.attributes.number("most"))});
        },
    .cases =
        [] {
          return on_maps([](OpCases& cases, const Shape& x) {
            cases.push_back({{{x}}, {{"least", -0.3F}, {"most", 0.7F}}});
          });
        },
    .reference =
        [](const Arrays& in, const Attributes& a) {
          return exact::map(in[0], [least = a.number("least"), most = a.number("most")](double v) {
            return std::clamp(v, least, most);
          });
        },
});

}  // namespace

Tensor exp(const Tensor& x) { return record_rule<Exp>(Op(kExp, {x})); }
Tensor log(const Tensor& x) { return record_rule<Log>(Op(kLog, {x})); }
Tensor sqrt(const Tensor& x) { return record_rule<Sqrt>(Op(kSqrt, {x})); }
Tensor tanh(const Tensor& x) { return record_rule<Tanh>(Op(kTanh, {x})); }
Tensor gelu(const Tensor& x) { return record_rule<Gelu>(Op(kGelu, {x})); }
Tensor silu(const Tensor& x) { return record_rule<Silu>(Op(kSilu, {x})); }
Tensor hard_swish(const Tensor& x) { return record_rule<HardSwish>(Op(kHardSwish, {x})); }

Tensor abs(const Tensor& x) { return record_rule<Abs>(Op(kAbs, {x})); }
Tensor pow(const Tensor& x, float exponent) {
  return record_rule(Op(kPow, {x}, {{"exponent", exponent}}), Pow{exponent});
}

Tensor clamp(const Tensor& x, float least, float most) {
  const Op op(kClamp, {x}, {{"least", least}, {"most", most}});
  DYSEG_CHECK(least <= most, "the lower bound {} is above the upper one, {}", least, most);
  return record_rule(op, Clamp{least, most});
}

}  // namespace dyseg

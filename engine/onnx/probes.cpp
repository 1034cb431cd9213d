#include <algorithm>
#include <cmath>
#include <numeric>

#include <dyseg/engine/onnx/steps.h>
#include <dyseg/framework/support/log.h>

namespace dyseg {
namespace {

using Integers = std::vector<int64_t>;

struct ProbeSize {
  int64_t batch, height, width;
};

/// Multiples of 32 suit models that join maps of several strides. No two have the same area.
constexpr ProbeSize kEvenSizes[] = {{1, 64, 96}, {2, 160, 64}, {1, 256, 352}, {3, 96, 224}};
constexpr ProbeSize kLargeSize{1, 2048, 1504};
/// Each side takes every remainder of 8, so that two ways of rounding cannot be taken for each other.
constexpr ProbeSize kOddSizes[] = {{1, 97, 134}, {2, 130, 99},  {1, 187, 257}, {2, 260, 173},
                                   {1, 213, 76}, {1, 294, 455}, {2, 327, 122}};

void require_whole(const Trace& trace) {
  if (!trace.untraced.empty()) throw InputError("cannot export the model: {}", trace.obstacle());
}

void require_same(const Trace& first, const Trace& second) {
  const auto difference = first.difference_from(second);
  if (!difference) return;
  throw InputError(
      "cannot export {}: {}", difference->where.describe(),
      difference->is_in_constant ? "a constant follows the image's size" : "it takes other steps for another image");
}

/// `products` has those extents' product in each trace.
std::optional<SizeFormula> fit(SizeFormula formula, const Integers& products, const Integers& wanted) {
  const auto holds = [&] {
    return std::ranges::equal(products, wanted, {},
                              [&](int64_t product) { return (product * formula.times + formula.plus) / formula.over; });
  };
  const size_t other =
      std::ranges::find_if(products, [&](int64_t product) { return product != products[0]; }) - products.begin();
  if (other == products.size()) return std::nullopt;
  formula.times = (wanted[other] - wanted[0]) / (products[other] - products[0]);
  formula.plus = wanted[0] - products[0] * formula.times;
  if (holds()) return formula;
  constexpr int64_t kLargestDivisor = 64;
  formula.times = 1;
  for (formula.over = 2; formula.over <= kLargestDivisor; ++formula.over) {
    for (const int64_t rounding : {int64_t{0}, formula.over - 1}) {
      formula.plus = rounding;
      if (holds()) return formula;
    }
  }
  return std::nullopt;
}

/// From any choice of a value's axes. `shapes` has its shape in each trace.
std::optional<SizeFormula> fit_to_value(int value, const std::vector<Shape>& shapes, const Integers& wanted) {
  for (int choice = 1; choice < 1 << shapes[0].rank(); ++choice) {
    SizeFormula formula{value};
    Integers products(shapes.size(), 1);
    for (int axis = 0; axis < shapes[0].rank(); ++axis) {
      if ((choice >> axis & 1) == 0) continue;
      formula.axes.push_back(axis);
      for (size_t p = 0; p < shapes.size(); ++p) products[p] *= shapes[p][axis];
    }
    if (auto fitted = fit(formula, products, wanted)) return fitted;
  }
  return std::nullopt;
}

/// For a size that is rounded to whole patches.
std::optional<SizeFormula> fit_in_units(int value, const std::vector<Shape>& shapes, const Integers& wanted) {
  const int64_t unit = std::reduce(wanted.begin(), wanted.end(), int64_t{0}, std::gcd<int64_t, int64_t>);
  Integers counts = wanted;
  for (int64_t& count : counts) count /= unit;
  std::optional<SizeFormula> formula = fit_to_value(value, shapes, counts);
  if (formula) formula->unit = unit;
  return formula;
}

}  // namespace

Probes::Probes(Trace trace) : traces_{std::move(trace)} { require_whole(traces_[0]); }

Probes::Probes(const std::function<Trace(const Shape&)>& trace_at, int64_t channels) {
  const auto add = [&](const ProbeSize& size) {
    Trace trace = trace_at({size.batch, channels, size.height, size.width});
    require_whole(trace);
    if (!traces_.empty()) require_same(traces_[0], trace);
    traces_.push_back(std::move(trace));
  };
  for (const ProbeSize& size : kEvenSizes) add(size);
  add(kLargeSize);
  const size_t even = traces_.size();
  try {
    for (const ProbeSize& size : kOddSizes) add(size);
  } catch (const Error& error) {
    traces_.resize(even);
    log_warning("The file is only for images whose sides are multiples of 32. For others, {}", error.what());
  }
}

std::optional<SizeFormula> Probes::formula_for(size_t step, size_t attribute) const {
  Integers wanted;
  for (const Trace& trace : traces_) wanted.push_back(std::llround(trace.steps[step].call.attributes[attribute].value));
  if (std::ranges::count(wanted, wanted[0]) == std::ssize(wanted)) return SizeFormula{.plus = wanted[0]};
  for (const auto fitted : {fit_to_value, fit_in_units}) {
    // The latest first, and the image last.
    for (size_t earlier = step + 1; earlier-- > 0;) {
      const auto value_in = [&](const Trace& trace) {
        return earlier == 0 ? Trace::kInput : trace.steps[earlier - 1].output;
      };
      std::vector<Shape> shapes;
      shapes.reserve(traces_.size());
      for (const Trace& trace : traces_) shapes.push_back(trace.shapes[value_in(trace)]);
      if (auto formula = fitted(value_in(traces_[0]), shapes, wanted)) return formula;
    }
  }
  return std::nullopt;
}

}  // namespace dyseg

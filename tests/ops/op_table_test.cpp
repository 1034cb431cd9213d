// Runs the op table on each device.
#include <cmath>
#include <numeric>

#include <dyseg/framework/graph/op_scopes.h>

#include "ops/op_cases.h"
#include "support/support.h"

namespace dyseg::test {
namespace {

using reference::Array;
using enum Input::Kind;

constexpr double kTolerance = 1e-5;  // Of the largest expected magnitude.
constexpr int64_t kElementsChecked = 12;

bool has_gradient(const Input& input) { return input.kind == Normal || input.kind == Positive; }

/// Every value is a float, so that the op and the reference see the same input.
Array draw(const Input& input, RandomKey key) {
  Array array(input.shape);
  for (int64_t i = 0; i < input.shape.count(); ++i) {
    if (input.classes == 0) {
      array.values[i] = input.kind == Normal ? key.normal(i) : 0.5F + key.uniform(i);
    } else {
      array.values[i] =
          input.kind == Labels && key.uniform(i) < 0.25 ? 255 : static_cast<double>(key.bits(i) % input.classes);
    }
  }
  return array;
}

Tensor to_tensor(const Array& array, Device device) {
  return from_vector(array.shape, std::vector<float>(array.values.begin(), array.values.end()), device);
}

std::vector<double> values_of(const Tensor& tensor) {
  const auto values = cast(tensor, DType::Float32).to_vector();
  return {values.begin(), values.end()};
}

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

double largest_magnitude(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0,
                         [](double most, double value) { return std::max(most, std::abs(value)); });
}

struct Trial {
  Trial(const OpCase& row, Device device) : key(RandomKey(1).derive(row.name)) {
    for (const Input& input : row.inputs) {
      arrays.push_back(draw(input, key.derive(std::ssize(arrays))));
      tensors.push_back(cast(to_tensor(arrays.back(), device), input.classes == 0 ? DType::Float32 : DType::Int32));
      tensors.back().set_stop_gradient(!has_gradient(input));
    }
    expected = row.reference(arrays);
    output = row.op(tensors);
  }

  RandomKey key;
  Arrays arrays;
  Tensors tensors;
  Array expected;
  Tensor output;
};

/// d(seed . output) along `direction` of one input.
double central_difference(const OpCase& row, const Arrays& arrays, size_t input, const Array& direction,
                          const Array& seed) {
  constexpr double kStep = 1e-7;
  const auto moved_by = [&](double step) {
    Arrays moved = arrays;
    for (size_t i = 0; i < direction.values.size(); ++i) moved[input].values[i] += step * direction.values[i];
    return row.reference(moved).values;
  };
  std::vector<double> change = moved_by(kStep);
  const std::vector<double> behind = moved_by(-kStep);
  for (size_t i = 0; i < change.size(); ++i) change[i] -= behind[i];
  return dot(change, seed.values) / (2 * kStep);
}

/// Single elements, the first and last among them, catch a local fault; a random direction covers all the rest.
void check_gradient(const OpCase& row, const Trial& trial, size_t input, const Array& seed) {
  SCOPED_TRACE(fmt::format("input {}", input));
  const Shape& shape = row.inputs[input].shape;
  ASSERT_TRUE(trial.tensors[input].grad().defined());
  const std::vector<double> gradient = values_of(trial.tensors[input].grad());
  const double tolerance = kTolerance * largest_magnitude(gradient) + 1e-8;
  for (int64_t k = 0; k < kElementsChecked; ++k) {
    const int64_t element = k * (shape.count() - 1) / (kElementsChecked - 1);
    Array unit(shape);
    unit.values[element] = 1;
    EXPECT_NEAR(gradient[element], central_difference(row, trial.arrays, input, unit, seed), tolerance)
        << "element " << element;
  }
  const Array direction = draw(Input(shape), trial.key.derive("direction"));
  EXPECT_NEAR(dot(gradient, direction.values), central_difference(row, trial.arrays, input, direction, seed),
              kTolerance * std::sqrt(dot(gradient, gradient)) + 1e-8);
}

void check_values(const OpCase& row, Device device) {
  const Trial trial(row, device);
  ASSERT_EQ(trial.output.shape().to_string(), trial.expected.shape.to_string());
  const std::vector<double> found = values_of(trial.output);
  const double tolerance = kTolerance * largest_magnitude(trial.expected.values);
  for (size_t i = 0; i < found.size(); ++i)
    ASSERT_NEAR(found[i], trial.expected.values[i], tolerance) << "element " << i;
}

void check_gradients(const OpCase& row, Device device) {
  const Trial trial(row, device);
  ASSERT_EQ(trial.output.requires_grad(), row.differentiable);
  if (!row.differentiable) return;
  const Array seed = draw(Input(trial.expected.shape), trial.key.derive("seed"));
  trial.output.backward(to_tensor(seed, device));
  for (size_t input = 0; input < row.inputs.size(); ++input) {
    if (has_gradient(row.inputs[input])) {
      check_gradient(row, trial, input, seed);
    } else {
      EXPECT_FALSE(trial.tensors[input].grad().defined());
    }
  }
}

void check_shapes(const OpCase& row, Device device) {
  const Trial trial(row, device);
  ASSERT_EQ(trial.output.shape().to_string(), trial.expected.shape.to_string());
  if (!row.differentiable) return;
  trial.output.backward(empty_like(trial.output));
  for (const Tensor& input : trial.tensors) EXPECT_EQ(input.grad().defined(), input.requires_grad());
}

void check_table(void (*check)(const OpCase&, Device), Device device) {
  if (const std::string reason = why_unavailable(device); !reason.empty()) GTEST_SKIP() << reason;
  for (const OpCase& row : op_cases()) {
    SCOPED_TRACE(row.name);
    EXPECT_NO_THROW(check(row, device));
  }
  testing::Test::RecordProperty("cases", static_cast<int>(op_cases().size()));
}

TEST(OpTable, ValuesOnCpu) { check_table(check_values, Device::cpu()); }
TEST(OpTable, GradientsOnCpu) { check_table(check_gradients, Device::cpu()); }

TEST(OpTable, ValuesAndGradientsWithoutFastPaths) {
  const PlainOps plain;
  check_table(check_values, Device::cpu());
  check_table(check_gradients, Device::cpu());
}

TEST(OpTable, ValuesOnCuda) { check_table(check_values, Device::cuda()); }
TEST(OpTable, GradientsOnCuda) { check_table(check_gradients, Device::cuda()); }

TEST(OpTable, TunedValuesAndGradientsOnCuda) {
  if (const std::string reason = why_unavailable(Device::cuda()); !reason.empty()) GTEST_SKIP() << reason;
  configure(Device::cuda(), {.fused_norm = true, .path = GpuPath::Eager});
  check_table(check_values, Device::cuda());
  check_table(check_gradients, Device::cuda());
  configure(Device::cuda(), {});
}

TEST(OpTable, ShapesOnMeta) { check_table(check_shapes, Device::meta()); }

}  // namespace
}  // namespace dyseg::test

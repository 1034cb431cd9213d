// Runs every described op on its cases, against its definition in float64, on each device.
#include <cmath>
#include <numeric>
#include <set>

#include <dyseg/data/planes/field.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/graph/op_trial.h>
#include <dyseg/ops/ops.h>

#include "support/cpu_bf16.h"

namespace dyseg::test {
namespace {

using exact::Array;
using exact::Arrays;

constexpr int64_t kElementsChecked = 12;

struct Row {
  bool is_bf16() const { return dtype == DType::BFloat16; }
  /// Of the largest expected magnitude. bfloat16 rounds by 1 / 256 at most, and an op may round a few times.
  double tolerance() const { return is_bf16() ? 3.0 / 256 : 1e-5; }

  const OpDescription& op;
  const OpCase& test_case;
  Device device;
  DType dtype;
};

std::vector<double> values_of(const Tensor& tensor) {
  const auto values = cast(tensor.detach(), DType::Float32).to_vector();
  return {values.begin(), values.end()};
}

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

double largest_magnitude(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0,
                         [](double most, double value) { return std::max(most, std::abs(value)); });
}

/// Far below the spacing of rounded values, this moves each down, and lets the first of equal ones be the largest.
Array without_ties(Array array) {
  for (size_t i = 0; i < array.values.size(); ++i)
    array.values[i] -=
        std::abs(array.values[i]) * static_cast<double>(i + 1) / static_cast<double>(1024 * array.values.size());
  return array;
}

/// d(seed . output) along `direction` of one input.
double central_difference(const Row& row, const OpTrial& trial, size_t input, const Array& direction,
                          const Array& seed) {
  Arrays moved = trial.arrays;
  const auto at = [&](const Array& centre, double distance) {
    for (size_t i = 0; i < direction.values.size(); ++i)
      moved[input].values[i] = centre.values[i] + distance * direction.values[i];
    return row.op.reference(moved, row.test_case.attributes).values;
  };
  const auto slope = [&](const Array& centre, double from, double to) {
    std::vector<double> change = at(centre, to);
    const std::vector<double> behind = at(centre, from);
    for (size_t i = 0; i < change.size(); ++i) change[i] -= behind[i];
    return dot(change, seed.values) / (to - from);
  };
  const double central = slope(trial.arrays[input], -1e-7, 1e-7);
  // Rounded values may tie, or lie right on a bend, and then the slopes on the two sides differ.
  if (!row.is_bf16() || std::abs(slope(trial.arrays[input], 0, 1e-7) - central) < 1e-4) return central;
  return slope(without_ties(trial.arrays[input]), -1e-10, 1e-10);
}

/// Single elements, the first and last among them, catch a local fault; a random direction covers all the rest.
void check_gradient(const Row& row, const OpTrial& trial, size_t input, const Array& seed) {
  SCOPED_TRACE(fmt::format("input {}", input));
  const Shape& shape = trial.leaves[input].shape();
  ASSERT_TRUE(trial.leaves[input].grad().defined());
  const std::vector<double> gradient = values_of(trial.leaves[input].grad());
  const double noise = row.is_bf16() ? 1e-5 : 1e-8;  // Of the differences themselves.
  for (int64_t k = 0; k < kElementsChecked; ++k) {
    const int64_t element = k * (shape.count() - 1) / (kElementsChecked - 1);
    Array unit(shape);
    unit.values[element] = 1;
    EXPECT_NEAR(gradient[element], central_difference(row, trial, input, unit, seed),
                row.tolerance() * largest_magnitude(gradient) + noise)
        << "element " << element;
  }
  const Array direction = draw_values({shape}, trial.key.derive("direction"));
  EXPECT_NEAR(dot(gradient, direction.values), central_difference(row, trial, input, direction, seed),
              row.tolerance() * std::sqrt(dot(gradient, gradient)) + noise);
}

/// The gradient of a single number is one long sum, and has no relative error to speak of if that happens to cancel. So
/// of three seeds, this takes the one with which the reference's cancels least.
Array draw_seed(const Row& row, const OpTrial& trial, const Shape& shape) {
  Array best;
  double best_slope = -1;
  for (int64_t draw = 0; draw < 3; ++draw) {
    const Array seed = draw_values({shape}, trial.key.derive("seed").derive(draw));
    double slope = INFINITY;
    for (size_t input = 0; input < trial.leaves.size(); ++input) {
      if (trial.arrays[input].values.size() == 1 && trial.leaves[input].requires_grad())
        slope = std::min(slope, std::abs(central_difference(row, trial, input, exact::scalar(1), seed)));
    }
    if (slope > best_slope) std::tie(best, best_slope) = std::pair(seed, slope);
  }
  return best;
}

void check_numbers(const Row& row, const OpTrial& trial) {
  const Tensor output = trial.run(row.dtype);
  const Array expected = trial.expected();
  ASSERT_EQ(output.shape().to_string(), expected.shape.to_string());
  const std::vector<double> found = values_of(output);
  const double tolerance = (output.dtype() == DType::Int32 ? 0 : row.tolerance()) * largest_magnitude(expected.values);
  for (size_t i = 0; i < found.size(); ++i) ASSERT_NEAR(found[i], expected.values[i], tolerance) << "element " << i;

  const auto is_trainable = [](const Tensor& leaf) { return leaf.defined() && leaf.requires_grad(); };
  ASSERT_EQ(output.requires_grad(), row.op.has_gradient && std::ranges::any_of(trial.leaves, is_trainable));
  if (!output.requires_grad()) return;
  const Tensor seed = cast(tensor_of(draw_seed(row, trial, expected.shape), row.device), output.dtype());
  Array exact_seed(expected.shape);
  exact_seed.values = values_of(seed);
  output.backward(seed);
  for (size_t input = 0; input < trial.leaves.size(); ++input) {
    if (is_trainable(trial.leaves[input])) check_gradient(row, trial, input, exact_seed);
  }
}

void check_shapes(const Row& row, const OpTrial& trial) {
  const Tensor output = trial.run(row.dtype);
  ASSERT_EQ(output.shape().to_string(), trial.expected().shape.to_string());
  if (!output.requires_grad()) return;
  output.backward(empty_like(output));
  for (const Tensor& leaf : trial.leaves) EXPECT_TRUE(!leaf.defined() || leaf.grad().defined() == leaf.requires_grad());
}

Tensor compute_box(const Reach& reach, const Tensors& inputs, const Box& box) {
  Tensors sources(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<Box> source = inputs[i].defined() ? reach.source(i, box) : std::nullopt;
    if (!source) sources[i] = inputs[i];
    if (source && !source->empty()) sources[i] = cut(inputs[i], Box::of(inputs[i].plane()), *source);
  }
  return reach.compute(sources, box);
}

int boxes_checked = 0;

void check_local(const Reach& reach, const Tensors& inputs, const Tensor& whole, Size2 most) {
  const auto near = testing::DoubleNear(1e-5 * largest_magnitude(values_of(whole)));
  for (const Box& box : tiles_of(Box::of(whole.plane()), most)) {
    ++boxes_checked;
    const Tensor part = compute_box(reach, inputs, box);
    const Size2 corner = reach.corner ? reach.corner(box) : box.corner();
    ASSERT_THAT(values_of(cut(part, {corner.height, corner.width, part.size(2), part.size(3)}, box)),
                testing::Pointwise(near, values_of(cut(whole, Box::of(whole.plane()), box))));
  }
}

void check_pooled(const Reach& reach, const Tensors& inputs, const Tensor& whole, Size2 most) {
  Tensor joined;
  for (const Box& box : tiles_of(Box::of(inputs[0].plane()), most)) {
    const Tensor part = compute_box(reach, inputs, box);
    joined = !joined.defined() ? part : reach.join == nullptr ? joined + part : reach.join(joined, part);
  }
  EXPECT_LT(relative_error(joined, whole), 1e-5);
}

std::set<const OpDescription*> reaches_checked;

/// Boxes as small as a pixel give what the whole plane does, and so do the parts of a pooling together.
void check_reach(const Row& row, const OpTrial& trial) {
  const NoGrad no_grad;
  std::optional<std::pair<OpCall, Tensors>> called;
  const Tensor whole = [&] {
    const OpObserver observer(
        [&](const Op& op, const Tensor& output) { called.emplace(op.call(output), op.inputs()); });
    return trial.run();
  }();
  // Views and conversions are ops only for a gradient or a trace, and some ops fuse only on a GPU.
  if (!called || (called->first.op != &row.op && !row.op.has_gradient)) {
    const Op op(row.op, trial.leaves, row.test_case.attributes);
    called.emplace(op.call(whole), op.inputs());
  }
  if (called->first.op != &row.op || row.op.reach == nullptr || whole.count() > 5000) return;
  const auto& [call, inputs] = *called;
  const Reach reach = row.op.reach(call);
  reaches_checked.insert(&row.op);
  for (const Size2 most : {Size2(1, 2), Size2(3, 4)}) {
    if (reach.kind == Reach::Kind::Local) check_local(reach, inputs, whole, most);
    if (reach.kind == Reach::Kind::Pooled) check_pooled(reach, inputs, whole, most);
  }
}

void check_table(void (*check)(const Row&, const OpTrial&), Device device, DType dtype = DType::Float32) {
  if (const std::string reason = why_unavailable(device); !reason.empty()) GTEST_SKIP() << reason;
  for (const OpDescription* op : described_ops()) {
    ASSERT_TRUE(op->cases != nullptr && op->reference != nullptr) << op->name << " needs cases and a reference";
    for (const OpCase& test_case : op->cases()) {
      const Row row{*op, test_case, device, dtype};
      const OpTrial trial(*op, test_case, device, row.is_bf16());
      SCOPED_TRACE(trial.name);
      EXPECT_NO_THROW(check(row, trial));
    }
  }
}

TEST(OpTable, Float32OnCpu) { check_table(check_numbers, Device::cpu()); }
TEST(OpTable, BFloat16OnCpu) { check_table(check_numbers, Device::cpu(), DType::BFloat16); }

TEST(OpTable, WithoutFastPaths) {
  const PlainOps plain;
  check_table(check_numbers, Device::cpu());
}

void check_table_on_gpu(const ComputeOptions& options) {
  if (const std::string reason = why_unavailable(Device::cuda()); !reason.empty()) GTEST_SKIP() << reason;
  configure(Device::cuda(), options);
  check_table(check_numbers, Device::cuda(), options.precision == Precision::Bf16 ? DType::BFloat16 : DType::Float32);
  configure(Device::cuda(), {});
}

TEST(OpTable, PlainOnCuda) { check_table_on_gpu({}); }
TEST(OpTable, TunedOnCuda) { check_table_on_gpu({.fused_norm = true, .path = GpuPath::Eager}); }
TEST(OpTable, BFloat16OnCuda) {
  check_table_on_gpu({.precision = Precision::Bf16, .fused_norm = true, .path = GpuPath::Eager});
}

TEST(OpTable, ShapesOnMeta) { check_table(check_shapes, Device::meta()); }

/// Losses, statistics, and what is made of pixels or labels.
const std::set<std::string> kGivingFloat32{"sum",
                                           "sum_all",
                                           "mean",
                                           "mean_all",
                                           "pool_regions",
                                           "cross_entropy",
                                           "upsampled_cross_entropy",
                                           "ohem_cross_entropy",
                                           "dice_loss",
                                           "lovasz_softmax",
                                           "label_probability",
                                           "normalize_pixels",
                                           "cut_mix"};

void check_type(const Row& row, const OpTrial& trial) {
  using enum OpCase::Input::Kind;
  const std::string name = row.op.name;
  const DType found = trial.run(row.dtype).dtype();
  const auto gets = [&](OpCase::Input::Kind kind) {
    return std::ranges::count(row.test_case.inputs, kind, &OpCase::Input::kind) > 0;
  };
  const bool is_convolution =
      name.find("conv2d") != std::string::npos || name == "conv_transpose2d" || name == "linear";
  const OpCase::Input::Kind first = row.test_case.inputs[name == "where" ? 1 : 0].kind;
  if (found != DType::Float32 && found != DType::BFloat16) return;
  if (is_convolution) {
    EXPECT_EQ(found, DType::BFloat16);
  } else if (kGivingFloat32.contains(name) || (name == "concat" && gets(Fixed))) {
    EXPECT_EQ(found, DType::Float32);
  } else if (name != "convert") {
    EXPECT_EQ(found, first == Normal || first == Positive ? row.dtype : DType::Float32);
  }
}

TEST(OpTable, EveryOpFollowsTheTypeRule) {
  configure(Device::meta(), {.precision = Precision::Bf16, .fused_norm = true, .path = GpuPath::Eager});
  check_table(check_type, Device::meta(), DType::BFloat16);
}

using OpTableInBf16 = OnBf16Engines;
TEST_P(OpTableInBf16, NumbersAndTypes) {
  const auto check = [](const Row& row, const OpTrial& trial) {
    check_type(row, trial);
    // conv2d has its own tests. No other op asks for the precision, so BFloat16OnCpu stands for them.
    const std::string_view name = row.op.name;
    const auto has = [&](const char* word) { return name.find(word) != std::string_view::npos; };
    if (std::ranges::any_of(
            std::array{"pyramid", "conv2d_and", "conv_transpose", "linear", "matmul", "attention", "regions"}, has))
      check_numbers(row, trial);
  };
  check_table(check, Device::cpu(), DType::BFloat16);
}
INSTANTIATE_TEST_SUITE_P(Cpu, OpTableInBf16, OnBf16Engines::both(), OnBf16Engines::name);

TEST(OpTable, EachReachGivesTheWholePlanesAnswer) {
  check_table(check_reach, Device::cpu());
  EXPECT_GT(boxes_checked, 5000);
  for (const OpDescription* op : described_ops())
    EXPECT_TRUE(op->reach == nullptr || reaches_checked.contains(op))
        << op->name << " needs a small case that runs as that op";
}

}  // namespace
}  // namespace dyseg::test

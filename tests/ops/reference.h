// Each op by its definition, in float64 and row-major NCHW. Nothing here shares code with the library's kernels.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include <dyseg/ops/support/internal_ops.h>

namespace dyseg::test::reference {

using Index = std::array<int64_t, 4>;

struct Array {
  Array() = default;
  explicit Array(const Shape& extents) : shape(extents), values(extents.count()) {}
  /// Takes the last rank() entries of `index`, and broadcasts extents of 1.
  double at(const Index& index) const { return values[offset(index)]; }
  size_t offset(const Index& index) const;

  Shape shape;
  std::vector<double> values;
};

/// Fills an array from a function of the index, which has zeros in front if there are under four axes.
Array generate(const Shape& shape, const std::function<double(const Index&)>& element);
Array map(const Array& x, const std::function<double(double)>& function);
Array zip(const Array& a, const Array& b, const std::function<double(double, double)>& function);

Array conv2d(const Array& x, const Array& w, const Array* bias, const ConvOptions& options);
Array normalize(const Array& x, const Array& scale, const Array& bias, const Array& mean, const Array& variance);
Array batch_norm(const Array& x, const Array& scale, const Array& bias);
Array softmax(const Array& x, int axis);
enum class Pool { Max, Average };
Array pool(const Array& x, const PoolOptions& options, Size2 plane, Pool kind);
Array adaptive_avg_pool(const Array& x, Size2 bins);
Array resize(const Array& x, Size2 size, bool align_corners);
Array concat(const std::vector<Array>& parts, int axis);
Array matmul(const Array& a, const Array& b);
Array sum(const Array& x, const std::vector<int>& axes);
Array mean(const Array& x, const std::vector<int>& axes);
Array scalar(double value);
Array cross_entropy(const Array& logits, const Array& labels, const Array* weights, int ignore_index);
Array label_probability(const Array& logits, const Array& labels);
Array ohem_cross_entropy(const Array& logits, const Array& labels, const Array& weights, double threshold,
                         size_t min_kept);
Array dice_loss(const Array& logits, const Array& labels, const Array& weights, double smooth);
/// Over the classes in the labels, or over all.
Array lovasz_softmax(const Array& logits, const Array& labels, bool present_only);
Array argmax(const Array& x);

}  // namespace dyseg::test::reference

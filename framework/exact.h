// Arrays of float64 in row-major NCHW, in which ops state their definitions. They share no code with the kernels.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include <dyseg/framework/shape.h>

namespace dyseg::exact {

/// It has zeros in front if there are under four axes.
using Index = std::array<int64_t, 4>;

struct Array {
  Array() = default;
  explicit Array(const Shape& extents) : shape(extents), values(extents.count()) {}

  /// Broadcasts extents of 1.
  double at(const Index& index) const { return values[offset(index)]; }
  size_t offset(const Index& index) const;
  /// The entry of an Index that stands for `axis`.
  int slot(int axis) const { return 4 - shape.rank() + axis; }
  /// At `index`, but for `position` along `axis`.
  double at(Index index, int axis, int64_t position) const;
  /// Of a vector that may have been left out.
  double value_or(int64_t i, double otherwise) const { return values.empty() ? otherwise : values[i]; }

  Shape shape;
  std::vector<double> values;
};
using Arrays = std::vector<Array>;

void visit(const Shape& shape, const std::function<void(const Index&)>& visitor);
Array generate(const Shape& shape, const std::function<double(const Index&)>& element);
Array map(const Array& x, const std::function<double(double)>& function);
/// Broadcasts.
Array zip(const Array& a, const Array& b, const std::function<double(double, double)>& function);
Array scalar(double value);

}  // namespace dyseg::exact

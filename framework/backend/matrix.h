#pragma once

#include <dyseg/framework/tensor.h>

namespace dyseg {

/// A row-major window on a tensor's memory, read as it is or transposed.
struct Matrix {
  /// The tensor in storage order, with `columns` elements a row.
  static Matrix over(const Tensor& values, int64_t columns) {
    return {values, values.count() / columns, columns, columns};
  }
  /// Pixels by channels, for a four-axis tensor. A two-axis one is a matrix already.
  static Matrix over(const Tensor& values) { return over(values, values.size(1)); }

  Matrix transpose() const { return {values, columns, rows, pitch, offset, !transposed}; }
  Matrix with_rows(int64_t first, int64_t count) const {
    return {values, count, columns, pitch, offset + first * (transposed ? 1 : pitch), transposed};
  }
  Matrix with_columns(int64_t first, int64_t count) const { return transpose().with_rows(first, count).transpose(); }

  const float* data() const { return values.data() + offset; }
  float* mutable_data() const { return values.mutable_data() + offset; }

  Tensor values;
  int64_t rows, columns;  ///< As it is read.
  int64_t pitch;          ///< Between stored rows.
  int64_t offset = 0;
  bool transposed = false;
};

}  // namespace dyseg

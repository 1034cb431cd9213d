#pragma once

#include <optional>

#include <dyseg/framework/tensor.h>

namespace dyseg {

/// A row-major window on a tensor's memory, read as it is or transposed. It may stand for a batch of such windows.
struct Matrix {
  /// `count` windows, each `step` elements after the one before.
  struct Repeat {
    int64_t count = 1, step = 0;
  };

  /// The tensor in storage order, with `columns` elements a row.
  static Matrix over(const Tensor& values, int64_t columns) {
    return {values, values.count() / columns, columns, columns};
  }
  /// Pixels by channels, for a four-axis tensor. A two-axis one is a matrix already.
  static Matrix over(const Tensor& values) { return over(values, values.size(1)); }

  Matrix transpose() const { return {values, columns, rows, pitch, offset, !transposed, outer, inner}; }
  Matrix with_rows(int64_t first, int64_t count) const {
    return {values, count, columns, pitch, offset + first * (transposed ? 1 : pitch), transposed, outer, inner};
  }
  Matrix with_columns(int64_t first, int64_t count) const { return transpose().with_rows(first, count).transpose(); }
  /// Two levels serve the heads of each image.
  Matrix repeated(Repeat by_image, Repeat by_head) const {
    return {values, rows, columns, pitch, offset, transposed, by_image, by_head};
  }
  Matrix repeated(Repeat by_image) const { return repeated(by_image, {1, 0}); }

  int64_t batch() const { return outer.count * inner.count; }
  int64_t offset_of(int64_t i) const { return offset + i / inner.count * outer.step + i % inner.count * inner.step; }
  Matrix at(int64_t i) const { return {values, rows, columns, pitch, offset_of(i), transposed}; }
  /// From each window to the next, if that is always the same.
  std::optional<int64_t> even_step() const {
    if (inner.count == 1) return outer.step;
    return outer.count == 1 || outer.step == inner.count * inner.step ? std::optional(inner.step) : std::nullopt;
  }

  const float* data() const { return values.data() + offset; }
  float* mutable_data() const { return values.mutable_data() + offset; }

  Tensor values;
  int64_t rows, columns;  ///< As it is read.
  int64_t pitch;          ///< Between stored rows.
  int64_t offset = 0;
  bool transposed = false;
  Repeat outer = {}, inner = {};
};

}  // namespace dyseg

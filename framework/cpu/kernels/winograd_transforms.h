// The transforms of Winograd's F(4 x 4, 3 x 3) (Lavin and Gray, 2016): y = A' [(G w G') * (B' x B)] A.
// Each works on one line of a tile, with a vector of channels in every cell.
#pragma once

#include <dyseg/framework/cpu/kernels/lanes.h>

namespace dyseg::cpu::winograd {
namespace {  // NOLINT(google-build-namespaces)

template <class V, int N>
struct Line {
  DYSEG_INLINE V& operator[](int i) { return cells[i]; }
  DYSEG_INLINE const V& operator[](int i) const { return cells[i]; }

  V cells[N];
};

// The points are 0, a, -a, b, -b and infinity. These two give half the rounding error of the usual 1 and 2.
constexpr float kA = 0.625F;
constexpr float kB = 1.5F;
constexpr float kA2 = kA * kA;
constexpr float kB2 = kB * kB;
// One over the product of a point's distances to the other finite ones.
constexpr float kGain0 = 1 / (kA2 * kB2);
constexpr float kGainA = 1 / (2 * kA2 * (kA2 - kB2));
constexpr float kGainB = 1 / (2 * kB2 * (kB2 - kA2));

/// B'
struct Input {
  static constexpr int kIn = 6, kOut = 6;
  template <class V>
  DYSEG_INLINE static Line<V, 6> of(const Line<V, 6>& x) {
    const V even_a = x[4] - kB2 * x[2];
    const V odd_a = x[3] - kB2 * x[1];
    const V even_b = x[4] - kA2 * x[2];
    const V odd_b = x[3] - kA2 * x[1];
    return {x[4] - (kA2 + kB2) * x[2] + kA2 * kB2 * x[0],
            even_a + kA * odd_a,
            even_a - kA * odd_a,
            even_b + kB * odd_b,
            even_b - kB * odd_b,
            x[5] - (kA2 + kB2) * x[3] + kA2 * kB2 * x[1]};
  }
};

/// G
struct Weight {
  static constexpr int kIn = 3, kOut = 6;
  template <class V>
  DYSEG_INLINE static Line<V, 6> of(const Line<V, 3>& w) {
    const V even_a = kGainA * (w[0] + kA2 * w[2]);
    const V even_b = kGainB * (w[0] + kB2 * w[2]);
    return {kGain0 * w[0],
            even_a + kGainA * kA * w[1],
            even_a - kGainA * kA * w[1],
            even_b + kGainB * kB * w[1],
            even_b - kGainB * kB * w[1],
            w[2]};
  }
};

/// A'
struct Output {
  static constexpr int kIn = 6, kOut = 4;
  template <class V>
  DYSEG_INLINE static Line<V, 4> of(const Line<V, 6>& m) {
    const V even_a = m[1] + m[2];
    const V odd_a = m[1] - m[2];
    const V even_b = m[3] + m[4];
    const V odd_b = m[3] - m[4];
    return {m[0] + even_a + even_b, kA * odd_a + kB * odd_b, kA2 * even_a + kB2 * even_b,
            m[5] + kA * kA2 * odd_a + kB * kB2 * odd_b};
  }
};

/// A
struct OutputGradient {
  static constexpr int kIn = 4, kOut = 6;
  template <class V>
  DYSEG_INLINE static Line<V, 6> of(const Line<V, 4>& dy) {
    const V even_a = dy[0] + kA2 * dy[2];
    const V odd_a = dy[1] + kA2 * dy[3];
    const V even_b = dy[0] + kB2 * dy[2];
    const V odd_b = dy[1] + kB2 * dy[3];
    return {dy[0], even_a + kA * odd_a, even_a - kA * odd_a, even_b + kB * odd_b, even_b - kB * odd_b, dy[3]};
  }
};

/// G'
struct WeightGradient {
  static constexpr int kIn = 6, kOut = 3;
  template <class V>
  DYSEG_INLINE static Line<V, 3> of(const Line<V, 6>& m) {
    const V even_a = m[1] + m[2];
    const V even_b = m[3] + m[4];
    return {kGain0 * m[0] + kGainA * even_a + kGainB * even_b,
            kGainA * kA * (m[1] - m[2]) + kGainB * kB * (m[3] - m[4]),
            m[5] + kGainA * kA2 * even_a + kGainB * kB2 * even_b};
  }
};

/// Transforms a tile along both axes. Cells are numbered row by row: read(cell) gives one, write(cell, value) takes
/// one.
template <class Transform, class Read, class Write>
DYSEG_INLINE void transform_tile(const Read& read, const Write& write) {
  using V = decltype(read(0));
  constexpr int kIn = Transform::kIn;
  constexpr int kOut = Transform::kOut;
  Line<V, kOut> columns[kIn];
  DYSEG_UNROLL
  for (int j = 0; j < kIn; ++j) {
    Line<V, kIn> column;
    DYSEG_UNROLL
    for (int i = 0; i < kIn; ++i) column[i] = read(i * kIn + j);
    columns[j] = Transform::of(column);
  }
  DYSEG_UNROLL
  for (int i = 0; i < kOut; ++i) {
    Line<V, kIn> row;
    DYSEG_UNROLL
    for (int j = 0; j < kIn; ++j) row[j] = columns[j][i];
    const Line<V, kOut> result = Transform::of(row);
    DYSEG_UNROLL
    for (int j = 0; j < kOut; ++j) write(i * kOut + j, result[j]);
  }
}

}  // namespace
}  // namespace dyseg::cpu::winograd

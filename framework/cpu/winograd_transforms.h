// The transforms of Winograd's F(4 x 4, 3 x 3) (Lavin and Gray, 2016): y = A' [(G w G') * (B' x B)] A.
// Each works on one line of a tile, with a vector of channels in every cell.
#pragma once

#include <array>

#include <dyseg/framework/cpu/simd.h>

namespace dyseg::cpu::winograd {

template <int N>
using Line = std::array<Floats, N>;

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
  DYSEG_INLINE static Line<6> of(const Line<6>& x) {
    const Floats even_a = x[4] - kB2 * x[2];
    const Floats odd_a = x[3] - kB2 * x[1];
    const Floats even_b = x[4] - kA2 * x[2];
    const Floats odd_b = x[3] - kA2 * x[1];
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
  DYSEG_INLINE static Line<6> of(const Line<3>& w) {
    const Floats even_a = kGainA * (w[0] + kA2 * w[2]);
    const Floats even_b = kGainB * (w[0] + kB2 * w[2]);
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
  DYSEG_INLINE static Line<4> of(const Line<6>& m) {
    const Floats even_a = m[1] + m[2];
    const Floats odd_a = m[1] - m[2];
    const Floats even_b = m[3] + m[4];
    const Floats odd_b = m[3] - m[4];
    return {m[0] + even_a + even_b, kA * odd_a + kB * odd_b, kA2 * even_a + kB2 * even_b,
            m[5] + kA * kA2 * odd_a + kB * kB2 * odd_b};
  }
};

/// A
struct OutputGradient {
  static constexpr int kIn = 4, kOut = 6;
  DYSEG_INLINE static Line<6> of(const Line<4>& dy) {
    const Floats even_a = dy[0] + kA2 * dy[2];
    const Floats odd_a = dy[1] + kA2 * dy[3];
    const Floats even_b = dy[0] + kB2 * dy[2];
    const Floats odd_b = dy[1] + kB2 * dy[3];
    return {dy[0], even_a + kA * odd_a, even_a - kA * odd_a, even_b + kB * odd_b, even_b - kB * odd_b, dy[3]};
  }
};

/// G'
struct WeightGradient {
  static constexpr int kIn = 6, kOut = 3;
  DYSEG_INLINE static Line<3> of(const Line<6>& m) {
    const Floats even_a = m[1] + m[2];
    const Floats even_b = m[3] + m[4];
    return {kGain0 * m[0] + kGainA * even_a + kGainB * even_b,
            kGainA * kA * (m[1] - m[2]) + kGainB * kB * (m[3] - m[4]),
            m[5] + kGainA * kA2 * even_a + kGainB * kB2 * even_b};
  }
};

/// Transforms a tile along both axes. Cells are numbered row by row: read(cell) gives one, write(cell, value) takes
/// one.
template <class Transform, class Read, class Write>
DYSEG_INLINE void transform_tile(const Read& read, const Write& write) {
  constexpr int kIn = Transform::kIn;
  constexpr int kOut = Transform::kOut;
  Line<kOut> columns[kIn];
  DYSEG_UNROLL
  for (int j = 0; j < kIn; ++j) {
    Line<kIn> column;
    DYSEG_UNROLL
    for (int i = 0; i < kIn; ++i) column[i] = read(i * kIn + j);
    columns[j] = Transform::of(column);
  }
  DYSEG_UNROLL
  for (int i = 0; i < kOut; ++i) {
    Line<kIn> row;
    DYSEG_UNROLL
    for (int j = 0; j < kIn; ++j) row[j] = columns[j][i];
    const Line<kOut> result = Transform::of(row);
    DYSEG_UNROLL
    for (int j = 0; j < kOut; ++j) write(i * kOut + j, result[j]);
  }
}

}  // namespace dyseg::cpu::winograd

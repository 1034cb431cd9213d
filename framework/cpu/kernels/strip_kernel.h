// The product of a Strip, for any vector width. See vector_kernels.h.
#pragma once

#include <dyseg/framework/cpu/kernels/strip.h>

namespace dyseg::cpu {
namespace {  // NOLINT(google-build-namespaces)

struct FloatProducts {
  template <class Vector>
  [[gnu::always_inline]] static void add(Vector& sum, float left, const Vector& right) {
    sum += left * right;
  }
};

/// `Vector` is a compiler vector of 8 or 16 floats.
template <class Vector, class Products = FloatProducts>
class StripKernel {
 public:
  static void run(const Strip& strip) { strip.a_pitch == Strip::kPacked ? sweep<true>(strip) : sweep<false>(strip); }

 private:
  static constexpr int kWidth = sizeof(Vector) / sizeof(float);
  static constexpr int kInPanel = kPanel / kWidth;

  // The sums take 12 of AVX2's 16 registers, and up to 24 of AVX-512's 32.
  template <bool Packed>
  static void sweep(const Strip& s) {
    int64_t fetched = 0;
    for (int64_t panel = 0; panel < s.panels;) {
      for (; s.next_a != nullptr && fetched * s.panels < (panel + 1) * kPanel; ++fetched) {
        for (int64_t k = 0; k < s.depth; k += kPanel) __builtin_prefetch(s.next_a + fetched * s.a_pitch + k, 0, 2);
      }
      if constexpr (kInPanel == 2) {
        panel += cover<Packed, 6, 2>(s, panel);
      } else if (const int64_t left = s.panels - panel; left == 1) {
        panel += cover<Packed, 8, 1>(s, panel);
      } else if (left == 2) {
        panel += cover<Packed, 8, 2>(s, panel);
      } else {
        panel += left == 3 || left == 5 ? cover<Packed, 8, 3>(s, panel) : cover<Packed, 6, 4>(s, panel);
      }
    }
  }

  /// All rows of as many panels as it returns.
  template <bool Packed, int MostRows, int Vectors>
  static int64_t cover(const Strip& s, int64_t panel) {
    for (int64_t row = 0; row < s.rows;) {
      // Even shares, such as 6 + 5 + 5, leave each tile enough independent sums to hide the latency.
      const int64_t tiles_left = (s.rows - row + MostRows - 1) / MostRows;
      const int64_t rows = (s.rows - row + tiles_left - 1) / tiles_left;
      choose_tile<Packed, MostRows, Vectors>(s, row, panel, rows);
      row += rows;
    }
    return Vectors / kInPanel;
  }

  template <bool Packed, int Rows, int Vectors>
  static void choose_tile(const Strip& s, int64_t row, int64_t panel, int64_t rows) {
    if constexpr (Rows > 1) {
      if (rows < Rows) return choose_tile<Packed, Rows - 1, Vectors>(s, row, panel, rows);
    }
    tile<Packed, Rows, Vectors>(s, s.a + row * (Packed ? 1 : s.a_pitch), s.b + panel * s.b_pitch,
                                s.c + row * s.c_pitch + panel * kPanel);
  }

  template <bool Packed, int Rows, int Vectors>
  [[gnu::noinline]] static void tile(const Strip& s, const float* a, const float* b, float* c) {
    const int64_t row_step = Packed ? 1 : s.a_pitch;
    const int64_t vector_step = kWidth == kPanel ? s.b_pitch : kWidth;
    const int64_t c_pitch = s.c_pitch;
    Vector sums[Rows][Vectors];
#pragma GCC unroll 24
    for (int i = 0; i < Rows * Vectors; ++i) {
      sums[i / Vectors][i % Vectors] = Vector{};
      __builtin_prefetch(c + i / Vectors * c_pitch + i % Vectors * kWidth, 1);
    }
#pragma GCC unroll 4
    for (int64_t k = s.depth; k > 0; --k, a += Packed ? kPanel : 1, b += kPanel) {
      Vector right[Vectors];
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) __builtin_memcpy(&right[v], b + v * vector_step, sizeof(Vector));
#pragma GCC unroll 24
      for (int i = 0; i < Rows * Vectors; ++i) {
        Products::add(sums[i / Vectors][i % Vectors], a[i / Vectors * row_step], right[i % Vectors]);
      }
    }
    const bool accumulate = s.accumulate;
#pragma GCC unroll 24
    for (int i = 0; i < Rows * Vectors; ++i) {
      float* place = c + i / Vectors * c_pitch + i % Vectors * kWidth;
      Vector total{};
      if (accumulate) __builtin_memcpy(&total, place, sizeof total);
      total += sums[i / Vectors][i % Vectors];
      __builtin_memcpy(place, &total, sizeof total);
    }
  }
};

}  // namespace
}  // namespace dyseg::cpu

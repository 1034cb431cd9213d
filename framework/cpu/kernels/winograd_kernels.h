// Winograd's transforms between memory and a tile's cells, for any vector width. See vector_kernels.h.
#pragma once

#include <dyseg/framework/cpu/kernels/finish_kernel.h>
#include <dyseg/framework/cpu/kernels/vector_kernels.h>
#include <dyseg/framework/cpu/kernels/winograd_transforms.h>

namespace dyseg::cpu {
namespace {  // NOLINT(google-build-namespaces)

template <class Lanes>
class WinogradKernels {
 public:
  template <class Transform, class T>
  [[gnu::flatten]] static void from_pixels(const void* const* pixels, int64_t channels, Cells to) {
    into_cells<Transform>([pixels](int i) { return static_cast<const T*>(pixels[i]); }, channels, to);
  }

  [[gnu::flatten]] static void weights(const float* first_tap, int64_t tap_pitch, int64_t channels, Cells to) {
    into_cells<winograd::Weight>([=](int i) { return first_tap + i * tap_pitch; }, channels, to);
  }

  template <class T>
  [[gnu::flatten]] static void output(Cells from, int64_t channels, const TileOutput& where) {
    const TileOutput to = where;
    by_vectors<Lanes>(channels, [&](int64_t c, auto lanes) {
      const ChannelFinish<T, decltype(lanes)> finish(to.finish, to.first_channel + c, lanes);
      T* const values = static_cast<T*>(to.values) + to.first_channel + c;
      winograd::transform_tile<winograd::Output>(reader(from, c), [&](int i, Vector value) {
        if (to.pixels[i] >= 0) lanes.store(values + to.pixels[i] * to.finish.channels, finish(value, to.pixels[i]));
      });
    });
  }

  [[gnu::flatten]] static void weight_gradient(Cells from, int64_t channels, float* first_tap, int64_t tap_pitch) {
    by_vectors<Lanes>(channels, [&](int64_t c, auto lanes) {
      winograd::transform_tile<winograd::WeightGradient>(
          reader(from, c), [&](int i, Vector value) { lanes.store(first_tap + i * tap_pitch + c, value); });
    });
  }

 private:
  using Vector = typename Lanes::Vector;
  static constexpr int kCells = 36;

  DYSEG_INLINE static float* first_cell(Cells cells, int64_t c) {
    return cells.values + c / kPanel * cells.panel_pitch + c % kPanel;
  }

  DYSEG_INLINE static auto reader(Cells cells, int64_t c) {
    return
        [from = first_cell(cells, c), pitch = cells.cell_pitch](int i) { return Whole<Lanes>::load(from + i * pitch); };
  }

  template <class Transform, class Source>
  DYSEG_INLINE static void into_cells(const Source& source, int64_t channels, Cells to) {
    by_vectors<Lanes>(channels, [&](int64_t c, auto lanes) {
      winograd::transform_tile<Transform>([&](int i) { return lanes.load(source(i) + c); },
                                          [first = first_cell(to, c), pitch = to.cell_pitch](int i, Vector value) {
                                            Whole<Lanes>::store(first + i * pitch, value);
                                          });
    });
    // The product reads whole panels, and stray subnormals would slow it down.
    const int64_t written = (channels + Lanes::kCount - 1) / Lanes::kCount * Lanes::kCount;
    for (int i = 0; i < kCells && written % kPanel != 0; ++i)
      Whole<Lanes>::store(first_cell(to, written) + i * to.cell_pitch, Vector{});
  }
};

}  // namespace
}  // namespace dyseg::cpu

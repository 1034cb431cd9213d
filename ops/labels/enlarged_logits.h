// Reads logits at their full size without storing that. They are enlarged sideways, which leaves them small, and
// kernels blend two of those rows as they go. A kernel takes a run of neighbouring pixels, whose loops vectorise.
#pragma once

#include <cmath>

#include <dyseg/ops/support/axis_map.h>

namespace dyseg {

constexpr int64_t kRun = 8;

/// The rows of each class, [N, coarse height, classes, pitch], where the pitch is the full width in whole runs.
class EnlargedLogits {
 public:
  struct View {
    /// The two coarse rows that a run of pixels lies between.
    struct Between {
      const float *above, *below;
      float above_weight, below_weight;
      int64_t pitch;
      DYSEG_HD float operator()(int64_t c, int64_t i) const {
        return fmaf(below_weight, below[c * pitch + i], above_weight * above[c * pitch + i]);
      }
    };

    /// `row` counts through all images.
    DYSEG_HD Between at(int64_t row, int64_t x) const {
      const int64_t y = row % vertical.out;
      const Range sources = vertical.sources(y);
      const float* image = rows + row / vertical.out * vertical.in * classes * pitch + x;
      const bool single = sources.end - sources.begin == 1;
      return {image + sources.begin * classes * pitch, image + (sources.end - 1) * classes * pitch,
              vertical.weight(y, sources.begin), single ? 0 : vertical.weight(y, sources.end - 1), pitch};
    }

    const float* rows;
    LinearTaps vertical;
    int64_t classes, width, pitch;
  };

  EnlargedLogits(const Tensor& coarse, Size2 size, bool align_corners);

  View view() const { return {rows_.data(), vertical_, classes_, horizontal_.out, rows_.size(2)}; }
  const Tensor& rows() const { return rows_; }
  /// The gradient of the coarse logits, from that of rows().
  Tensor coarse_gradient(const Tensor& rows_gradient) const;

 private:
  LinearTaps vertical_, horizontal_;
  int64_t classes_;
  Tensor rows_;
};

}  // namespace dyseg

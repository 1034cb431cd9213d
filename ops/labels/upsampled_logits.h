// Reads logits at their full size without storing that. They are enlarged sideways, which leaves them small, and
// kernels blend two of those rows as they go. A kernel takes a run of neighbouring pixels, whose loops vectorise.
#pragma once

#include <cmath>

#include <dyseg/ops/support/axis_map.h>

namespace dyseg {

constexpr int kRun = 8;

/// The rows of each class, [N, coarse height, classes, pitch], where the pitch is the full width in whole runs.
class UpsampledLogits {
 public:
  struct View {
    /// The two coarse rows that a run of pixels lies between.
    struct Between {
      const float *above, *below;
      float above_weight, below_weight;
      int64_t pitch;
      DYSEG_HD float operator()(int64_t c, int64_t i) const {
        return blend(above[c * pitch + i], below[c * pitch + i]);
      }
      /// The whole run of a class.
      DYSEG_HD Packet<kRun> operator()(int64_t c) const {
        const Packet<kRun> upper = load<kRun>(above + c * pitch);
        const Packet<kRun> lower = load<kRun>(below + c * pitch);
        Packet<kRun> run;
        DYSEG_ALONG_RUN
        for (int i = 0; i < kRun; ++i) run[i] = blend(upper[i], lower[i]);
        return run;
      }
      DYSEG_HD float blend(float upper, float lower) const { return fmaf(below_weight, lower, above_weight * upper); }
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

  UpsampledLogits(const Tensor& coarse, Size2 size, bool align_corners);

  View view() const { return {rows_.data(), vertical_, classes_, horizontal_.out, rows_.size(2)}; }
  const Tensor& rows() const { return rows_; }
  /// The gradient of the coarse logits, from that of rows().
  Tensor coarse_gradient(const Tensor& rows_gradient) const;

 private:
  LinearTaps vertical_, horizontal_;
  int64_t classes_;
  DType dtype_;
  Tensor rows_;
};

}  // namespace dyseg

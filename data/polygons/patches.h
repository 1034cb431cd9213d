// Finds a mask's connected patches as its rows come, in bounded memory.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <opencv2/core/mat.hpp>

namespace dyseg {

/// Pixels of one value that are joined by their sides.
struct MaskPatch {
  struct Run {
    int y, left, end;
    auto operator<=>(const Run&) const = default;
  };

  int64_t pixels() const;
  cv::Rect bounds() const;

  uint16_t value;
  std::vector<Run> runs = {};  ///< Row by row, from the left.
  bool is_piece = false;       ///< Of one that had to be cut.
};

class PatchFinder {
 public:
  /// `take` gets a patch after all those that lie in its holes. If the unfinished ones have more than `most_runs`, the
  /// largest is cut along the row.
  PatchFinder(std::function<void(const MaskPatch&)> take, size_t most_runs)
      : take_(std::move(take)), most_runs_(most_runs) {}

  /// 16-bit, of one channel.
  void add_rows(const cv::Mat& rows);
  void finish() { advance({}); }

 private:
  /// One that has been joined to another only points there. One that has been taken has no runs.
  struct Growing {
    MaskPatch patch;
    int last_row;
    std::shared_ptr<Growing> joined = nullptr;
  };
  struct Open {
    int left, end;
    std::shared_ptr<Growing> owner;
  };

  static Growing& resolve(std::shared_ptr<Growing>& owner);
  static void join(std::shared_ptr<Growing>& above, std::shared_ptr<Growing>& below);
  void advance(std::vector<Open> row);
  void hand_over(Growing& growing);

  std::function<void(const MaskPatch&)> take_;
  size_t most_runs_, held_runs_ = 0;
  std::vector<Open> above_;
  int y_ = 0;
};

// A patch's outlines. Their points are pixel corners, and the patch lies to their right as the image is shown.

/// The first point is not repeated.
using Ring = std::vector<cv::Point>;

/// The outer one, and then the holes of `least_hole` pixels or more. None crosses or touches itself.
std::vector<Ring> rings_of(const MaskPatch& patch, int64_t least_hole);
/// Those as one, joined by slits of no width that stay inside the patch.
Ring slit_ring_of(const MaskPatch& patch, int64_t least_hole);
/// Through the pixels along the inside of a ring, for programs that draw a polygon's outline too.
Ring inner_pixels_of(const Ring& ring);

/// No point of `ring` is more than about `tolerance` from the result, which has at least three.
Ring simplified(const Ring& ring, double tolerance);
double area_of(const Ring& ring);

}  // namespace dyseg

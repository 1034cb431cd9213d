// A patch's outlines. Their points are pixel corners, and the patch lies to their right as the image is shown.
#pragma once

#include <dyseg/data/polygons/patches.h>

namespace dyseg {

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

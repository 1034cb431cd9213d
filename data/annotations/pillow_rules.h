// The pixels that Pillow's ImageDraw fills, by which labelme's converters make their masks. It cuts off the fractions
// of all coordinates.
#pragma once

#include <dyseg/data/annotations/regions.h>

namespace dyseg::pillow {

void fill_polygon(Coverage& canvas, const std::vector<cv::Point>& corners);
/// Both corners belong to the box.
void fill_ellipse(Coverage& canvas, cv::Point top_left, cv::Point bottom_right);
/// With square ends.
void fill_line(Coverage& canvas, cv::Point from, cv::Point to, int width);

}  // namespace dyseg::pillow

#include <algorithm>
#include <numeric>

#include <opencv2/imgproc.hpp>

#include <dyseg/data/annotations/pillow_rules.h>
#include <dyseg/data/annotations/regions.h>
#include <dyseg/data/images/label_file.h>

namespace dyseg {
namespace {

// labelme's.
constexpr int kLineWidth = 10;
constexpr int kPointRadius = 5;

cv::Mat decode_mask(const std::string& bytes, cv::Size most) {
  const FileInMemory file(bytes);
  try {
    const LabelCoding as_stored;
    LabelReader reader(file.path(), as_stored);
    if (reader.size().width > most.width + 1 || reader.size().height > most.height + 1) throw InputError("too large");
    return reader.next(reader.size().height) != 0;
  } catch (const InputError&) {
    throw InputError("an embedded mask is damaged, or larger than the image");
  }
}

/// Blank, around the points.
Coverage around(const std::vector<cv::Point2d>& points, double margin, cv::Size image) {
  const cv::Rect tight = cv::boundingRect(std::vector<cv::Point>(points.begin(), points.end()));
  const int more = static_cast<int>(margin) + 1;
  return Coverage::blank(tight - cv::Point(more, more) + cv::Size(2 * more, 2 * more), image);
}

cv::Point cut_off(cv::Point2d point) { return {static_cast<int>(point.x), static_cast<int>(point.y)}; }

std::vector<cv::Point> cut_off(const std::vector<cv::Point2d>& points) {
  std::vector<cv::Point> whole(points.size());
  std::ranges::transform(points, whole.begin(), [](cv::Point2d point) { return cut_off(point); });
  return whole;
}

Coverage placed(const cv::Mat& mask, cv::Point corner, cv::Size image) {
  const cv::Rect place = cv::Rect(corner, mask.size()) & cv::Rect({0, 0}, image);
  return {place, place.empty() ? cv::Mat() : mask(place - corner)};
}

/// The rows or columns of the grid that are named, each as a row.
cv::Mat lines_of(const Runs& runs, int64_t first, int64_t end) {
  const int length = runs.by_rows ? runs.grid.width : runs.grid.height;
  cv::Mat lines = cv::Mat::zeros(static_cast<int>(end - first), length, CV_8U);
  int64_t at = -first * length;
  for (size_t i = 0; i < runs.lengths.size(); at += runs.lengths[i++]) {
    if (i % 2 == 1 && runs.lengths[i] > 0) std::fill_n(lines.data + at, runs.lengths[i], 255);
  }
  return runs.by_rows ? lines : cv::Mat(lines.t());
}

/// A mask of a smaller or larger copy of the image.
Coverage stretched(const Runs& runs, cv::Size image) {
  const auto [width, height] = cv::Size2d(runs.grid);
  const bool same_shape = std::abs(width * image.height - height * image.width) <= std::max(image.width, image.height);
  if (!same_shape || width > 4.0 * image.width) {
    throw Error("its run-length mask is for {} x {} pixels, which is no copy of the image's {} x {}", width, height,
                image.width, image.height);
  }
  cv::Mat mask;
  cv::resize(lines_of(runs, 0, runs.by_rows ? runs.grid.height : runs.grid.width), mask, image, 0, 0,
             cv::INTER_NEAREST_EXACT);
  return placed(mask, {}, image);
}

Coverage cover_runs(const Region& region, cv::Size image) {
  const Runs& runs = region.runs;
  if (runs.grid.empty()) throw Error("its run-length mask has no size");
  if (region.points.empty() && runs.grid != image) return stretched(runs, image);
  if (runs.grid.width > image.width + 1 || runs.grid.height > image.height + 1)
    throw Error("its mask is larger than the image");
  if (runs.lengths.size() < 2) return {};
  const int length = runs.by_rows ? runs.grid.width : runs.grid.height;
  const int64_t after_last =
      std::accumulate(runs.lengths.begin(), runs.lengths.end() - std::ssize(runs.lengths) % 2, int64_t{0});
  const auto first = static_cast<int>(runs.lengths[0] / length);
  if (after_last == runs.lengths[0]) return {};
  const cv::Point skipped = runs.by_rows ? cv::Point(0, first) : cv::Point(first, 0);
  return placed(lines_of(runs, first, (after_last + length - 1) / length),
                (region.points.empty() ? cv::Point() : cut_off(region.points[0])) + skipped, image);
}

Coverage cover_circles(const std::vector<cv::Point2d>& centres, double radius, cv::Size image) {
  Coverage covered = around(centres, radius + 1, image);
  const cv::Point2d reach(radius, radius);
  for (const cv::Point2d& centre : centres)
    pillow::fill_ellipse(covered, cut_off(centre - reach), cut_off(centre + reach));
  return covered;
}

// COCO walks each edge on a grid that is five times as fine, one step at a time along its longer axis.
constexpr int kFine = 5;

// NOLINTNEXTLINE(bugprone-incorrect-roundings): as COCO does.
int to_grid(double position) { return static_cast<int>(position + 0.5); }

/// The upper of the two fine rows in which the edge steps from fine column `x` to the next. `left` is left of `right`.
int row_of_step(cv::Point left, cv::Point right, int x) {
  const cv::Point2d span = right - left;
  if (span.x >= std::abs(span.y)) {
    const auto row_at = [&](int column) { return to_grid(left.y + span.y / span.x * (column - left.x)); };
    return std::min(row_at(x), row_at(x + 1));
  }
  const bool falls = left.y < right.y;
  const cv::Point top = falls ? left : right;
  int before = 0;
  for (auto after = static_cast<int>(std::abs(span.y)); after - before > 1;) {
    const int middle = (before + after) / 2;
    ((to_grid(top.x + span.x / span.y * middle) <= x) == falls ? before : after) = middle;
  }
  return top.y + before;
}

/// A pixel is inside if an odd number of edges pass above its centre.
Coverage cover_area(const std::vector<cv::Point2d>& points, cv::Size image) {
  Coverage covered = around(points, 1, image);
  const cv::Rect& place = covered.place;
  const auto fine = [&](size_t i) { return cv::Point(to_grid(kFine * points[i].x), to_grid(kFine * points[i].y)); };
  const auto first_pixel_from = [](int position) { return (std::max(position, 0) + kFine / 2) / kFine; };
  for (size_t i = 0; i < points.size() && !place.empty(); ++i) {
    cv::Point left = fine(i);
    cv::Point right = fine((i + 1) % points.size());
    if (left.x > right.x) std::swap(left, right);
    for (int x = first_pixel_from(left.x); x < std::min(first_pixel_from(right.x), place.br().x); ++x) {
      const int y = first_pixel_from(row_of_step(left, right, kFine * x + kFine / 2));
      if (y < place.br().y) covered.inside.ptr(y - place.y)[x - place.x] ^= 255;
    }
  }
  for (int y = 1; y < covered.inside.rows; ++y)
    std::transform(covered.inside.ptr(y), covered.inside.ptr(y) + place.width, covered.inside.ptr(y - 1),
                   covered.inside.ptr(y), std::bit_xor());
  return covered;
}

Coverage cover_polygon(const std::vector<cv::Point2d>& points, cv::Size image) {
  Coverage covered = around(points, 1, image);
  pillow::fill_polygon(covered, cut_off(points));
  return covered;
}

Coverage cover_line(const std::vector<cv::Point2d>& points, cv::Size image) {
  Coverage covered = around(points, kLineWidth, image);
  for (size_t i = 1; i < points.size(); ++i)
    pillow::fill_line(covered, cut_off(points[i - 1]), cut_off(points[i]), kLineWidth);
  return covered;
}

Coverage cover_box(const std::vector<cv::Point2d>& points, cv::Size image) {
  Coverage covered = Coverage::blank(cv::boundingRect(cut_off(points)), image);
  if (!covered.place.empty()) covered.inside = 255;
  return covered;
}

Coverage cover_contour(const std::vector<cv::Point2d>& points, cv::Size image) {
  Coverage covered = around(points, 1, image);
  if (!covered.place.empty())
    cv::fillPoly(covered.inside, std::vector<std::vector<cv::Point>>{cut_off(points)}, 255, cv::LINE_8, 0,
                 -covered.place.tl());
  return covered;
}

Coverage cover_ellipse(cv::Point2d centre, cv::Point2d radii, double degrees, cv::Size image) {
  Coverage covered = around({centre}, std::max(radii.x, radii.y) + 2, image);
  if (!covered.place.empty())
    cv::ellipse(covered.inside, cv::Point(centre) - covered.place.tl(), cv::Point(radii), degrees, 0, 360, 255,
                cv::FILLED);
  return covered;
}

}  // namespace

Coverage rasterize(const Region& region, cv::Size image) {
  switch (region.kind) {
    case Region::Kind::Area:
      return cover_area(region.points, image);
    case Region::Kind::Circle:
      return cover_circles({region.points[0]}, cv::norm(region.points[1] - region.points[0]), image);
    case Region::Kind::Point:
      return cover_circles(region.points, kPointRadius, image);
    case Region::Kind::Mask:
      return placed(decode_mask(region.mask, image), cut_off(region.points[0]), image);
    case Region::Kind::Runs:
      return cover_runs(region, image);
    case Region::Kind::Contour:
      return cover_contour(region.points, image);
    case Region::Kind::Ellipse:
      return cover_ellipse(region.points[0], region.points[1], region.points[2].x, image);
    case Region::Kind::Polygon:
      return cover_polygon(region.points, image);
    case Region::Kind::Line:
      return cover_line(region.points, image);
    case Region::Kind::Rectangle:
    case Region::Kind::Extent:
      return cover_box(region.points, image);
    case Region::Kind::Segment:
      break;
  }
  throw Error("a panoptic segment has no picture of its own");
}

}  // namespace dyseg

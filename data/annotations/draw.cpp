#include <opencv2/imgproc.hpp>
#include <sys/mman.h>
#include <unistd.h>

#include <dyseg/data/annotations/annotation.h>
#include <dyseg/data/images/label_file.h>
#include <dyseg/framework/support/at_scope_end.h>

namespace dyseg {
namespace {

// labelme's.
constexpr int kLineWidth = 10;
constexpr int kPointRadius = 5;

/// Decoders read files, so the bytes go into one that has no place on a disk.
cv::Mat decode_mask(const std::string& bytes, cv::Size most) {
  const int descriptor = memfd_create("mask", MFD_CLOEXEC);
  const AtScopeEnd until_done([descriptor] { close(descriptor); });
  DYSEG_CHECK(write(descriptor, bytes.data(), bytes.size()) == std::ssize(bytes), "cannot hold a mask in memory");
  try {
    const LabelCoding as_stored;
    LabelReader reader(fmt::format("/proc/self/fd/{}", descriptor), as_stored);
    if (reader.size().width > most.width + 1 || reader.size().height > most.height + 1) throw InputError("too large");
    return reader.next(reader.size().height) != 0;
  } catch (const InputError&) {
    throw InputError("an embedded mask is damaged, or larger than the image");
  }
}

void draw_mask(const Region& region, const cv::Scalar& id, cv::Mat& ids) {
  const cv::Mat mask = decode_mask(region.mask, ids.size());
  const cv::Rect place(cv::Point(static_cast<int>(region.points[0].x), static_cast<int>(region.points[0].y)),
                       mask.size());
  const cv::Rect inside = place & cv::Rect({0, 0}, ids.size());
  if (!inside.empty()) ids(inside).setTo(id, mask(inside - place.tl()));
}

void draw_runs(const std::vector<int64_t>& runs, uint16_t id, cv::Mat& ids) {
  int64_t at = 0;
  for (size_t i = 0; i < runs.size(); at += runs[i++]) {
    for (int64_t p = at; i % 2 == 1 && p < at + runs[i]; ++p)
      ids.at<uint16_t>(static_cast<int>(p % ids.rows), static_cast<int>(p / ids.rows)) = id;
  }
}

void draw_circle(const cv::Point2d& centre, double radius, const cv::Scalar& id, cv::Mat& ids) {
  for (int y = static_cast<int>(std::max(0.0, std::ceil(centre.y - radius))); y < ids.rows && y <= centre.y + radius;
       ++y) {
    const double half = std::sqrt(std::max(0.0, radius * radius - (y - centre.y) * (y - centre.y)));
    const auto left = static_cast<int>(std::max(0.0, std::ceil(centre.x - half)));
    const auto end = static_cast<int>(std::min<double>(ids.cols, std::floor(centre.x + half) + 1));
    if (left < end) ids.row(y).colRange(left, end) = id;
  }
}

}  // namespace

void draw_region(const Region& region, uint16_t id, cv::Mat& ids) {
  const std::vector<cv::Point> points(region.points.begin(), region.points.end());
  switch (region.kind) {
    case Region::Kind::Polygon:
      return cv::fillPoly(ids, std::vector<std::vector<cv::Point>>{points}, id);
    case Region::Kind::Rectangle:
      ids(cv::boundingRect(points) & cv::Rect({0, 0}, ids.size())) = id;
      return;
    case Region::Kind::Circle:
      return draw_circle(region.points[0], cv::norm(region.points[1] - region.points[0]), id, ids);
    case Region::Kind::Line:
      return cv::polylines(ids, points, false, id, kLineWidth);
    case Region::Kind::Point:
      return draw_circle(region.points[0], kPointRadius, id, ids);
    case Region::Kind::Mask:
      return draw_mask(region, id, ids);
    case Region::Kind::Runs:
      return draw_runs(region.runs, id, ids);
  }
}

}  // namespace dyseg

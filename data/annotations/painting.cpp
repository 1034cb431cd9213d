#include <algorithm>

#include <opencv2/core.hpp>

#include <dyseg/data/annotations/painting.h>
#include <dyseg/data/datasets/class_table.h>
#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/sample.h>
#include <dyseg/framework/error.h>

namespace dyseg {
namespace {

Region in_pixels(const Annotation& annotation, size_t index, cv::Size size) {
  Region region = annotation.regions[index];
  if (!annotation.in_fractions) return region;
  const auto scaled = [&](double fraction, int side) {
    // Ultralytics multiplies in float32, which decides on which side of a whole number a corner falls.
    return region.kind == Region::Kind::Contour ? static_cast<float>(fraction) * static_cast<float>(side)
                                                : fraction * side;
  };
  for (cv::Point2d& point : region.points) point = {scaled(point.x, size.width), scaled(point.y, size.height)};
  return region;
}

/// Returns how many pixels it covers.
int draw(cv::Mat& ids, const Region& region, uint16_t id) {
  const auto [place, inside] = rasterize(region, ids.size());
  if (inside.empty()) return 0;
  ids(place).setTo(id, inside);
  return cv::countNonZero(inside);
}

std::string named(const Region& region, const Annotation& annotation) {
  return fmt::format("'{}' on {}", region.label, annotation.image);
}

void require_size(cv::Size drawn_on, const std::string& image, cv::Size size) {
  if (drawn_on.empty() || drawn_on == size) return;
  throw InputError("it was drawn on {} x {} pixels, but '{}' is {} x {}", drawn_on.width, drawn_on.height, image,
                   size.width, size.height);
}

}  // namespace

// A colour is a segment's id, with red as its lowest byte. Black is void.
cv::Mat Painter::paint_segments(const Annotation& annotation, cv::Size size, AnnotationFile& file) const {
  const uint16_t ignored = id_of_(kIgnoredLabel);
  std::map<int64_t, uint16_t> classes{{0, ignored}};
  for (size_t i = 0; i < annotation.regions.size(); ++i) {
    const Region region = annotation.regions[i];
    classes[region.segment] = id_of_(region.label);
  }
  ImageReader picture(annotation.segment_file, {});
  require_size(to_cv(picture.size()), annotation.image, size);
  if (picture.type() != CV_8UC3 || picture.raster().stored().lossy)
    throw InputError("{}: expected a PNG with 8 bits for each colour", annotation.segment_file);
  cv::Mat_<uint16_t> ids(size);
  for (int y = 0; y < size.height; ++y) {
    const cv::Mat_<cv::Vec3b> colors = picture.next(1);
    std::transform(colors.begin(), colors.end(), ids[y], [&](const cv::Vec3b& color) {
      const auto [entry, is_new] = classes.try_emplace(color[0] | color[1] << 8 | color[2] << 16, ignored);
      if (is_new)
        file.note_unusable(annotation.segment_file, fmt::format("segment {} is not listed", entry->first), false);
      return entry->second;
    });
  }
  return ids;
}

std::vector<Painter::Layer> Painter::lay_ground(const Annotation& annotation, cv::Mat& ids,
                                                AnnotationFile& file) const {
  std::vector<Layer> layers;
  const uint16_t ignored = id_of_(kIgnoredLabel);
  bool has_lost_shape = annotation.has_lost_shape;
  for (size_t i = 0; i < annotation.regions.size(); ++i) {
    const Region region = in_pixels(annotation, i, ids.size());
    if (region.kind == Region::Kind::Extent) {
      draw(ids, region, ignored);
      continue;
    }
    const uint16_t id = id_of_(region.label);
    try {
      const cv::Mat inside = rasterize(region, ids.size()).inside;
      const int pixels = inside.empty() ? 0 : cv::countNonZero(inside);
      if (pixels > 0) layers.push_back({i, id, pixels});
      if (pixels == 0)
        file.remarks.add("Some shapes cover no pixel, by their tool's own rule.", named(region, annotation));
      if (region.kind == Region::Kind::Runs && region.points.empty() && region.runs.grid != ids.size())
        file.remarks.add("Run-length masks of another size are stretched to their image.", named(region, annotation));
    } catch (const Error& error) {
      const bool is_lost = region.points.size() < 2;
      file.note_unusable(named(region, annotation), error.what(), is_lost);
      if (!is_lost) draw(ids, extent_of(region.points), ignored);
      has_lost_shape = has_lost_shape || is_lost;
    }
  }
  if (has_lost_shape) ids = ignored;
  return layers;
}

// Regions are rasterized again when they are needed, as holding them all could take many times the image.
cv::Mat Painter::paint(const Annotation& annotation, cv::Size size, AnnotationFile& file) {
  require_size(annotation.size, annotation.image, size);
  if (!annotation.segment_file.empty()) return paint_segments(annotation, size, file);
  const uint16_t background = id_of_(kBackgroundLabel);
  const uint16_t ignored = id_of_(kIgnoredLabel);
  cv::Mat ids(size, CV_16U, cv::Scalar(background));
  std::vector<Layer> layers = lay_ground(annotation, ids, file);
  if (smallest_on_top_ || !annotation.is_ordered) std::ranges::stable_sort(layers, std::greater(), &Layer::pixels);
  for (const Layer& layer : layers) draw(ids, in_pixels(annotation, layer.region, size), layer.id);
  for (const Layer& layer : layers) {
    if (layer.id == background || layer.id == ignored) continue;
    const Region region = in_pixels(annotation, layer.region, size);
    const auto [place, inside] = rasterize(region, size);
    const auto count_of = [&, &place = place, &inside = inside](uint16_t id) {
      return cv::countNonZero((ids(place) == id) & inside);
    };
    const int shown = count_of(layer.id);
    if (shown == 0)
      file.remarks.add(
          "Some shapes are wholly covered by other classes. Reorder them, or import with --smallest_on_top.",
          named(region, annotation));
    Tally& tally = tallies_[region.label];
    tally.drawn += layer.pixels;
    if (shown < layer.pixels) tally.covered += layer.pixels - shown - count_of(background) - count_of(ignored);
  }
  return ids;
}

std::vector<std::string> Painter::overlaps() const {
  std::vector<std::string> shares;
  for (const auto& [label, tally] : tallies_) {
    if (5 * tally.covered >= tally.drawn)
      shares.push_back(fmt::format("{}% of '{}'", 100 * tally.covered / tally.drawn, label));
  }
  return shares;
}

}  // namespace dyseg

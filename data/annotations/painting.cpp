#include <algorithm>

#include <opencv2/core.hpp>

#include <dyseg/data/annotations/painting.h>
#include <dyseg/framework/error.h>

namespace dyseg {
namespace {

struct Layer {
  const Region* region;
  uint16_t id;
  int pixels;
};

void scale_fractions(Annotation& annotation, cv::Size size) {
  for (Region& region : annotation.regions) {
    for (cv::Point2d& point : region.points) point = {point.x * size.width, point.y * size.height};
  }
}

}  // namespace

// Regions are rasterized again when they are needed, as holding them all could take many times the image.
cv::Mat paint(Annotation annotation, cv::Size size, const std::function<uint16_t(const std::string&)>& id_of,
              bool smallest_on_top, AnnotationFile& file) {
  if (!annotation.size.empty() && annotation.size != size) {
    throw InputError("it was drawn on {} x {} pixels, but '{}' is {} x {}", annotation.size.width,
                     annotation.size.height, annotation.image, size.width, size.height);
  }
  if (annotation.in_fractions) scale_fractions(annotation, size);
  const auto named = [&](const Region& region) { return fmt::format("'{}' on {}", region.label, annotation.image); };
  cv::Mat ids = cv::Mat::zeros(size, CV_16U);
  const auto draw = [&](const Region& region, uint16_t id) {
    const auto [place, inside] = rasterize(region, size);
    if (inside.empty()) return 0;
    ids(place).setTo(id, inside);
    return cv::countNonZero(inside);
  };
  std::vector<Layer> layers;
  for (const Region& region : annotation.regions) {
    const uint16_t id = id_of(region.label);
    file.attempt([&] { return named(region); },
                 [&] {
                   const int pixels = draw(region, id);
                   if (pixels == 0) throw Error("it covers no pixel");
                   layers.push_back({&region, id, pixels});
                   if (region.kind == Region::Kind::Runs && region.points.empty() && region.runs.grid != size)
                     file.remarks.add("Run-length masks of another size are stretched to their image.", named(region));
                 });
  }
  if (smallest_on_top) {
    std::ranges::stable_sort(layers, std::greater(), &Layer::pixels);
    for (const Layer& layer : layers) draw(*layer.region, layer.id);
  }
  for (const Layer& layer : layers) {
    const auto [place, inside] = rasterize(*layer.region, size);
    if (cv::countNonZero((ids(place) == layer.id) & inside) == 0)
      file.remarks.add(
          "Some shapes are wholly covered by other classes. Reorder them, or import with --smallest_on_top.",
          named(*layer.region));
  }
  return ids;
}

}  // namespace dyseg

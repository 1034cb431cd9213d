// RFC 7946, but in the image's own system, which the older `crs` member names as GDAL does.
#include <algorithm>
#include <utility>

#include <dyseg/data/polygons/formats.h>
#include <dyseg/framework/value.h>

namespace dyseg {
namespace {

std::string system_entry(int epsg) {
  constexpr int kWgs84 = 4326;  // That code itself would put the latitude first.
  const std::string name = epsg == kWgs84 ? "OGC:1.3:CRS84" : fmt::format("EPSG::{}", epsg);
  return fmt::format(R"("crs": {{"type": "name", "properties": {{"name": "urn:ogc:def:crs:{}"}}}}, )", name);
}

class Features : public Shapes {
 public:
  Features(const PolygonJob& job, const MaskSource& source, Remarks& remarks)
      : job_(job), frame_(source.frame), file_(fmt::format("{}/{}.geojson", job.folder, source.name)) {
    if (!frame_)
      remarks.add("Polygons are in pixels where the image has no GeoTIFF tags that place all of it.", source.image);
    if (frame_ && frame_->epsg == 0)
      remarks.add(
          "The map's system has no EPSG code, so the GeoJSON cannot name it. In your GIS, assign it the image's.",
          source.image);
    file_.write(fmt::format(R"({{"type": "FeatureCollection", {}"features": [)",
                            frame_ && frame_->epsg != 0 ? system_entry(frame_->epsg) : ""));
  }

  void add(const MaskPatch& patch) override {
    if (job_.leaves_out(patch)) return;
    file_.write(std::exchange(has_features_, true) ? ",\n" : "\n");
    file_.write(
        fmt::format(R"({{"type": "Feature", "properties": {{"class_id": {}, "class_name": {}, "pixels": {}{}}}, )",
                    patch.value, json_quoted(job_.names[patch.value]), patch.pixels(), ground_entry(patch)));
    const char* before = R"("geometry": {"type": "Polygon", "coordinates": [[)";
    for (const Ring& ring : rings_of(patch, job_.options.min_area)) {
      file_.write(std::exchange(before, "], ["));
      write_ring(simplified(ring, job_.options.tolerance));
    }
    file_.write("]]}}");
  }

  void finish() override {
    file_.write("]}\n");
    file_.commit();
  }

 private:
  std::string ground_entry(const MaskPatch& patch) const {
    if (!frame_ || !frame_->square_metres({})) return "";
    double total = 0;
    for (const auto& [y, left, end] : patch.runs)
      total += (end - left) * frame_->square_metres({(left + end) / 2.0, y + 0.5}).value_or(0);
    return fmt::format(R"(, "square_metres": {:.10g})", total);
  }

  /// An outer ring goes anticlockwise on the map.
  void write_ring(Ring ring) {
    if (frame_ && frame_->mirrors()) std::ranges::reverse(ring);
    for (size_t i = 0; i <= ring.size(); ++i) {
      const cv::Point2d corner = ring[i % ring.size()];
      const cv::Point2d point = frame_ ? frame_->place(corner) : corner;
      file_.write(fmt::format("{}[{}, {}]", i == 0 ? "" : ", ", point.x, point.y));
    }
  }

  const PolygonJob& job_;
  std::optional<MapFrame> frame_;
  OutputFile file_;
  bool has_features_ = false;
};

class GeoJsonFiles : public PolygonFiles {
 public:
  explicit GeoJsonFiles(PolygonJob job) : job_(std::move(job)) {}
  std::unique_ptr<Shapes> start(const MaskSource& source, Remarks& remarks) override {
    return std::make_unique<Features>(job_, source, remarks);
  }

 private:
  PolygonJob job_;
};

}  // namespace

std::unique_ptr<PolygonFiles> open_geojson_files(PolygonJob job) {
  return std::make_unique<GeoJsonFiles>(std::move(job));
}

}  // namespace dyseg

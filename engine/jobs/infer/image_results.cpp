#include <dyseg/engine/jobs/infer/results.h>

namespace dyseg {
namespace {

RasterHeader placed_mask_header(const Results& results, const ImageReader& image) {
  const int planes = results.task.layout().channels();
  RasterHeader mask = planes == 1 ? results.mask_header(image.size(), image.may_lack_data())
                                  : RasterHeader{to_cv(image.size()),
                                                 CV_8UC(planes),
                                                 {},
                                                 {},
                                                 std::vector<double>(image.may_lack_data() ? 1 : 0, results.no_data)};
  mask.georeference = image.raster().georeference();
  return mask;
}

void segment_image(const OpenedInput& opened, Segmenter& segmenter, Results& results,
                   const std::optional<AreaCounts>& areas) {
  const InferInput& input = *opened.input;
  const LabelLayout& layout = results.task.layout();
  const ImageReader image(input.path, results.coding);
  const Georeference place = image.raster().georeference();
  const auto frame = MapFrame::of(place);
  RasterWriter mask(results.path(kMaskFolder, input.stem + ".png"),
                    results.mask_header(image.size(), image.may_lack_data()));
  RasterWriter overlay(results.path(kOverlayFolder, input.own_kind_name()), {to_cv(image.size()), CV_8UC3, {}, place});
  std::optional<RasterWriter> placed_mask;
  std::optional<PolygonWriter> polygons;
  std::optional<ObjectTable> objects;
  if (!place.empty())
    placed_mask.emplace(results.path(kMaskFolder, input.stem + ".tif"), placed_mask_header(results, image));
  if (results.polygons)
    polygons.emplace(*results.polygons, MaskSource{input.path, input.stem, to_cv(image.size()), frame}, layout,
                     results.remarks);
  if (results.options.save_objects)
    objects.emplace(results, input.stem, 1, image.size(), image.raster().spacing(), false, frame);
  if (areas && !place.empty() && !(frame && frame->square_metres({})))
    results.remarks.add("Ground areas are left out where the GeoTIFF's tags give no scale in metres, feet or degrees.",
                        input.path);

  segment_picture(segmenter, opened.picture, {0, opened.held_bytes}, results, input.stem, [&](const ResultRows& rows) {
    if (areas) areas->add(rows.ids, layout, rows.top, frame);
    if (polygons) polygons->add_rows(rows.ids);
    if (objects) objects->add(rows);
    if (placed_mask) placed_mask->write(rows.ids);
    mask.write(side_by_side(rows.ids));
    overlay.write(rows.overlay);
  });
  mask.finish();
  overlay.finish();
  if (placed_mask) placed_mask->finish();
  if (polygons) polygons->finish();
  if (objects) objects->finish();
}

}  // namespace

OpenedInput open_image_input(const InferInput& input, const Results& results) {
  const ImageReader image(input.path, results.coding);
  const size_t of_polygons =
      results.polygons ? PolygonWriter::working_bytes(image.size().width, results.task.layout().channels()) : 0;
  return {&input,
          {input.path, ImageFacts(image)},
          of_polygons + ObjectTable::bytes_for(results, 1, image.size()),
          segment_image,
          !image.raster().georeference().empty()};
}

}  // namespace dyseg

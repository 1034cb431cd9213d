#include <opencv2/core.hpp>

#include <dyseg/data/datasets/class_table.h>
#include <dyseg/engine/jobs/infer/results.h>
#include <dyseg/engine/report/tables.h>

namespace dyseg {
namespace {

/// Class 0 of two, or of objects, or by its name.
bool is_background(const Results& results, int64_t id) {
  const ModelCard& card = results.model.card;
  const bool is_implied =
      results.task.layout().can_renumber() && (card.class_names.size() == 2 || only_counts(card.class_names));
  return is_background_name(card.class_names[id]) || (id == 0 && (is_implied || card.contact_class()));
}

}  // namespace

ObjectTable::ObjectTable(const Results& results, const std::string& stem, int64_t depth, Size2 size, Spacing spacing,
                         bool repeats, std::optional<MapFrame> frame)
    : results_(results),
      stem_(stem),
      depth_(depth),
      spacing_(std::move(spacing)),
      repeats_(repeats),
      frame_(frame),
      ids_(depth, size, results.task.layout().channels()),
      confidence_(depth, size, results.task.layout().channels()),
      file_(results.path("objects", stem + ".csv")) {
  file_.write(fmt::format("{}object,class_id,class_name,pixels,{},length,x,y,{}confidence,unit{}\r\n",
                          repeats ? "frame," : "", depth > 1 ? "volume" : "area", depth > 1 ? "z," : "",
                          frame ? ",map_x,map_y" : ""));
}

size_t ObjectTable::bytes_for(const Results& results, int64_t depth, Size2 size) {
  if (!results.options.save_objects) return 0;
  return 2 * MaskVolume::bytes_for(depth, size, results.task.layout().channels()) +
         depth * size.area() * MaskVolume::kWorkingBytes;
}

void ObjectTable::add(const ResultRows& rows) {
  const Box box{next_row_, 0, rows.ids.rows, rows.ids.cols};
  rows.ids.copyTo(ids_.window(0, box));
  rows.confidence.copyTo(confidence_.window(0, box));
  next_row_ = box.bottom() % ids_.rows().rows;
  if (next_row_ > 0) return;
  objects_ = 0;
  for (int64_t id = 0; id < results_.task.classes(); ++id) {
    if (!is_background(results_, id) && id != results_.model.card.contact_class()) write_class(id);
  }
  ++time_;
}

void ObjectTable::write_class(int64_t id) {
  const auto contact = id == 1 ? results_.model.card.contact_class() : std::nullopt;
  NumberedObjects objects(ids_.marks_of(id, contact));
  const auto channel = static_cast<int>(id % ids_.rows().channels());
  std::vector<int32_t> in_table{0};
  for (const ObjectMeasures& own : measure_objects(objects, spacing_, confidence_.rows(), channel)) {
    in_table.push_back(own.voxels < results_.options.min_area ? 0 : static_cast<int32_t>(++objects_));
    if (in_table.back() == 0) continue;
    std::string row = fmt::format("{}{},{},{},{}", repeats_ ? fmt::format("{},", time_) : "", objects_, id,
                                  text_cell(results_.model.card.class_names[id]), own.voxels);
    for (const double number : {own.size, own.length, own.centre.x, own.centre.y}) row += "," + number_cell(number);
    row += fmt::format("{},{:.4f},{}", depth_ > 1 ? "," + number_cell(own.centre.z) : "", own.confidence,
                       text_cell(spacing_.unit));
    if (frame_) {
      const cv::Point2d place = frame_->place({own.centre.x / spacing_.x + 0.5, own.centre.y / spacing_.y + 0.5});
      row += fmt::format(",{},{}", number_cell(place.x), number_cell(place.y));
    }
    file_.write(row + "\r\n");
  }
  if (!contact || depth_ > 1 || repeats_) return;
  for (int32_t& number : objects.numbers.values) number = in_table[number];
  RasterWriter numbered(results_.path("objects", stem_ + ".tif"),
                        {ids_.rows().size(), objects_ > UINT16_MAX ? CV_32S : CV_16U});
  numbered.write(cv::Mat(ids_.rows().size(), CV_32S, objects.numbers.values.data()));
  numbered.finish();
}

SliceAreas::SliceAreas(const Results& results, const std::string& stem, int64_t depth, Spacing spacing)
    : results_(results),
      depth_(depth),
      spacing_(std::move(spacing)),
      numbers_(AreaCounts::size_for(results.task.classes())),
      file_(results.path("areas", stem + ".csv")) {
  file_.write(fmt::format("frame,{}class_id,class_name,pixels,share{}\r\n", depth > 1 ? "slice," : "",
                          !spacing_.is_known() ? ""
                          : depth > 1          ? ",area,volume,unit"
                                               : ",area,unit"));
}

void SliceAreas::add(const ResultRows& rows) {
  AreaCounts(numbers_).add(rows.ids, results_.task.layout(), rows.top, std::nullopt);
}

void SliceAreas::end_slice() {
  const AreaCounts counts(numbers_);
  for (int64_t id = 0; id < results_.task.classes(); ++id) {
    const auto pixels = static_cast<double>(counts.pixels(id));
    std::string row =
        fmt::format("{},{}{},{},{},{:.6f}", index_ / depth_, depth_ > 1 ? fmt::format("{},", index_ % depth_) : "", id,
                    text_cell(results_.model.card.class_names[id]), counts.pixels(id),
                    pixels / std::max(static_cast<double>(counts.pixels_with_data()), 1.0));
    const double area = pixels * spacing_.x * spacing_.y;
    if (spacing_.is_known())
      row += fmt::format(",{}{},{}", number_cell(area), depth_ > 1 ? "," + number_cell(area * spacing_.z) : "",
                         text_cell(spacing_.unit));
    file_.write(row + "\r\n");
  }
  counts.clear();
  ++index_;
}

}  // namespace dyseg

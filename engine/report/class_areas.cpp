#include <bit>
#include <utility>

#include <fmt/core.h>

#include <dyseg/engine/report/class_areas.h>
#include <dyseg/engine/report/tables.h>

namespace dyseg {

void AreaCounts::add(const cv::Mat& ids, const LabelLayout& layout, int64_t top,
                     const std::optional<MapFrame>& frame) const {
  const size_t planes = ids.channels();
  const int64_t known = layout.value_count(static_cast<int64_t>(classes_));
  std::vector<int64_t> in_row(classes_);
  for (int y = 0; y < ids.rows; ++y) {
    const auto* values = ids.ptr<uint16_t>(y);
    for (size_t i = 0; i < ids.cols * planes; ++i) {
      if (values[i] >= known) continue;
      if (const auto id = layout.class_of(static_cast<int>(i % planes), values[i])) ++in_row[*id];
      numbers_[2 * classes_] += i % planes == 0 ? 1 : 0;
    }
    const auto each = frame ? frame->square_metres({ids.cols / 2.0, static_cast<double>(top + y) + 0.5}) : std::nullopt;
    numbers_.back() = each ? 1 : 0;
    for (size_t id = 0; id < classes_; ++id) {
      int64_t& ground = numbers_[classes_ + id];
      ground =
          std::bit_cast<int64_t>(std::bit_cast<double>(ground) + each.value_or(0) * static_cast<double>(in_row[id]));
      numbers_[id] += std::exchange(in_row[id], 0);
    }
  }
}

std::optional<double> AreaCounts::square_metres(size_t id) const {
  return numbers_.back() == 0 ? std::nullopt : std::optional(std::bit_cast<double>(numbers_[classes_ + id]));
}

ClassAreas::ClassAreas(const std::string& path, std::vector<std::string> class_names, bool with_ground_areas)
    : file_(path), class_names_(std::move(class_names)), with_ground_areas_(with_ground_areas) {
  file_.write(fmt::format("image,class_id,class_name,pixels,share{}\r\n", with_ground_areas ? ",square_metres" : ""));
}

void ClassAreas::add(const std::string& image, const AreaCounts& counts) {
  for (size_t id = 0; id < class_names_.size(); ++id) {
    const auto ground = counts.square_metres(id);
    file_.write(fmt::format(
        "{},{},{},{},{:.6f}{}{}\r\n", text_cell(image), id, text_cell(class_names_[id]), counts.pixels(id),
        static_cast<double>(counts.pixels(id)) / std::max(static_cast<double>(counts.pixels_with_data()), 1.0),
        with_ground_areas_ ? "," : "", ground ? fmt::format("{:.10g}", *ground) : ""));
  }
}

}  // namespace dyseg

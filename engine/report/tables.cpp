#include <dyseg/engine/eval/cases.h>
#include <dyseg/engine/report/tables.h>

namespace dyseg {

std::string text_cell(const std::string& text) {
  constexpr std::string_view kFormulaSigns = "=+-@";
  constexpr std::string_view kCellBreaks = ";\t\r\n";
  std::string cell = "\"";
  bool at_start = true;
  for (const char letter : text) {
    if (at_start && kFormulaSigns.find(letter) != std::string_view::npos) cell += '\'';
    cell.append(letter == '"' ? 2 : 1, letter);
    at_start = kCellBreaks.find(letter) != std::string_view::npos || (at_start && (letter == ' ' || letter == '"'));
  }
  return cell + '"';
}

std::string number_cell(double number) { return std::isnan(number) ? "" : fmt::format("{:.12g}", number); }

void write_case_table(const std::string& path, const Dataset& dataset, const Metrics& metrics) {
  OutputFile file(path);
  file.write(fmt::format(
      "image,class_id,class_name,labelled_pixels,predicted_pixels,iou,dice{}\r\n",
      metrics.has_shape_scores ? ",hd95,surface_dice,labelled_objects,predicted_objects,matched_objects,unit" : ""));
  for (const CaseScores& own : metrics.cases) {
    const auto index = static_cast<int64_t>(own.case_index);
    std::string row = fmt::format("{},{},{}", text_cell(name_of_case(dataset, index)), number_cell(own.class_id),
                                  text_cell(metrics.classes[static_cast<size_t>(own.class_id)].name));
    for (const double number : {own.labelled, own.predicted, own.iou(), own.dice()}) row += "," + number_cell(number);
    if (metrics.has_shape_scores) {
      for (const double number :
           {own.hd95, own.surface_dice, own.labelled_objects, own.predicted_objects, own.matched_objects})
        row += "," + number_cell(number);
      row += "," + text_cell(dataset.open_image(dataset.case_starts()[index]).raster().spacing().unit);
    }
    file.write(row + "\r\n");
  }
  file.commit();
}

}  // namespace dyseg

#include <filesystem>

#include <opencv2/imgproc.hpp>

#include <dyseg/data/check/survey.h>
#include <dyseg/data/images/image_file.h>
#include <dyseg/data/planes/preview.h>
#include <dyseg/framework/backend/memory_limit.h>

namespace dyseg {
namespace {

const cv::Size kCell(320, 240);

/// Row by row, so that the image is never held.
cv::Mat thumbnail(const Dataset& dataset, int64_t index) {
  ImageReader image = dataset.open_image(index);
  LabelReader label = dataset.open_label(index, image.size());
  const HostReservation reservation(image.working_bytes() + label.raster().working_bytes());
  const cv::Size whole = to_cv(image.size());
  const double scale = std::min(1.0 * kCell.width / whole.width, 1.0 * kCell.height / whole.height);
  cv::Mat small(std::max(1, static_cast<int>(whole.height * scale)), std::max(1, static_cast<int>(whole.width * scale)),
                CV_8UC3);
  const Palette palette = class_palette(dataset.facts().num_classes);
  for (int y = 0, done = 0; done < small.rows; ++y) {
    const cv::Mat pixels = image.coding().shown(image.next(1));
    const cv::Mat ids = dataset.facts().coding.layout->shown(label.next(1, image.missing()));
    for (; done < small.rows && int64_t{done} * whole.height / small.rows == y; ++done) {
      shrink_row(overlay(pixels, ids, palette), small.row(done));
    }
  }
  label.require_valid();
  return small;
}

}  // namespace

void write_contact_sheet(const Dataset& dataset, const std::string& path) {
  constexpr int kColumns = 4;
  const cv::Size pitch = kCell + cv::Size(8, 28);
  const auto count = static_cast<int>(std::min<int64_t>(dataset.size(), 24));
  cv::Mat sheet(std::max(1, (count + kColumns - 1) / kColumns) * pitch.height, kColumns * pitch.width, CV_8UC3,
                cv::Scalar::all(32));
  for (int i = 0; i < count; ++i) {
    const int64_t index = i * dataset.size() / count;
    const cv::Mat cell =
        sheet(cv::Rect({i % kColumns * pitch.width + 4, i / kColumns * pitch.height}, pitch - cv::Size(8, 0)));
    std::string caption = std::filesystem::path(dataset.files(index).image).filename();
    try {
      const cv::Mat small = thumbnail(dataset, index);
      small.copyTo(cell(cv::Rect({0, 24}, small.size())));
    } catch (const Error&) {
      caption += " (see the report)";
    }
    cv::putText(cell, caption, {0, 17}, cv::FONT_HERSHEY_SIMPLEX, 0.45, cv::Scalar::all(230), 1, cv::LINE_AA);
  }
  write_image(path, sheet);
}

}  // namespace dyseg

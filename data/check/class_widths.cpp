#include <algorithm>

#include <dyseg/data/check/inspection.h>

namespace dyseg {
namespace {

struct Extent {
  int64_t area = 0, outline = 0;
};

void measure(const cv::Mat& ids, std::vector<Extent>& classes) {
  const auto is_class = [&](uint16_t id) { return id < classes.size(); };
  const auto compare = [&](uint16_t a, uint16_t b) {
    if (a == b) return;
    if (is_class(a)) ++classes[a].outline;
    if (is_class(b)) ++classes[b].outline;
  };
  for (int y = 0; y < ids.rows; ++y) {
    const auto* row = ids.ptr<uint16_t>(y);
    const auto* above = ids.ptr<uint16_t>(std::max(y - 1, 0));
    for (int x = 0; x < ids.cols; ++x) {
      if (is_class(row[x])) ++classes[row[x]].area;
      compare(row[x], row[std::max(x - 1, 0)]);
      compare(row[x], above[x]);
    }
  }
}

}  // namespace

double thin_class_width(const std::vector<InspectedPair>& pairs, const LabelCoding& coding) {
  constexpr int64_t kMostMasks = 64, kBandPixels = 1 << 20;
  std::vector<const InspectedPair*> training;
  for (const InspectedPair& pair : pairs) {
    if (pair.split == Split::Train) training.push_back(&pair);
  }
  std::vector<Extent> classes(coding.num_classes);
  const int64_t count = std::min(std::ssize(training), kMostMasks);
  for (int64_t i = 0; i < count; ++i) {
    LabelReader mask(training[i * std::ssize(training) / count]->files.label, coding);
    const auto [height, width] = mask.size();
    const int64_t band = std::max<int64_t>(16, kBandPixels / width);
    for (int64_t top = 0; top < height; top += band) measure(mask.next(std::min(band, height - top)), classes);
  }
  std::vector<double> widths;  // A stripe has two steps of outline for each of its length.
  for (const auto [area, outline] : classes) {
    if (area > 0) widths.push_back(2 * static_cast<double>(area) / static_cast<double>(std::max<int64_t>(outline, 1)));
  }
  std::ranges::sort(widths);
  return widths.empty() ? 1 : widths[(widths.size() - 1) / 4];
}

}  // namespace dyseg

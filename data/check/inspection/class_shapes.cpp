#include <algorithm>

#include <dyseg/data/check/inspection/inspection.h>

namespace dyseg {
namespace {

struct Extent {
  int64_t area = 0, outline = 0;
  double depth = 0;  ///< The sum of its pixels' rows, as shares of the height.
};

void measure(const cv::Mat& ids, int64_t top, int64_t height, std::vector<Extent>& classes) {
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
      if (is_class(row[x])) {
        ++classes[row[x]].area;
        classes[row[x]].depth += (static_cast<double>(top + y) + 0.5) / static_cast<double>(height);
      }
      compare(row[x], row[std::max(x - 1, 0)]);
      compare(row[x], above[x]);
    }
  }
}

}  // namespace

ClassShapes ClassShapes::of(const InspectedPairs& pairs, const LabelCoding& coding) {
  constexpr int64_t kMostMasks = 256, kBandPixels = 1 << 20, kMostPixels = 1 << 26, kLeastToTellTheTop = 8;
  std::vector<const FilePair*> training;
  int64_t pixels = 1;
  for (const InspectedPair& pair : pairs) {
    if (pair.split != Split::Train) continue;
    for (const FilePair& picture : pair.pictures) training.push_back(&picture);
    pixels += std::ssize(pair.pictures) * pair.size.area();
  }
  std::vector<Extent> classes(coding.num_classes);
  const int64_t count = std::min({std::ssize(training), kMostMasks, 4 + kMostPixels * std::ssize(training) / pixels});
  for (int64_t i = 0; i < count; ++i) {
    const FilePair& picture = *training[i * std::ssize(training) / count];
    LabelReader mask(picture.label, coding, picture.image);
    const auto [height, width] = mask.size();
    const int64_t band = std::max<int64_t>(16, kBandPixels / width);
    for (int64_t top = 0; top < height; top += band)
      measure(mask.next(std::min(band, height - top)), top, height, classes);
  }
  std::erase_if(classes, [](const Extent& own) { return own.area == 0; });
  double total = 0;
  for (const Extent& own : classes) total += static_cast<double>(own.area);
  ClassShapes shapes;
  std::vector<double> widths;  // A stripe has two steps of outline for each of its length.
  for (const auto [pixel_count, outline, depth] : classes) {
    const auto area = static_cast<double>(pixel_count);
    widths.push_back(2 * area / static_cast<double>(std::max<int64_t>(outline, 1)));
    shapes.rarest_share = std::min(shapes.rarest_share, area / total);
    shapes.have_a_top = shapes.have_a_top ||
                        (count >= kLeastToTellTheTop && area > 0.02 * total && std::abs(depth / area - 0.5) > 0.15);
  }
  std::ranges::sort(widths);
  if (!widths.empty()) shapes.thin_width = widths[(widths.size() - 1) / 4];
  return shapes;
}

}  // namespace dyseg

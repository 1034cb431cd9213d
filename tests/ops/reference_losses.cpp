// The losses for rare classes, by the formulas of their papers and of PaddleSeg. The ignored label is 255.
#include <algorithm>
#include <cmath>

#include <dyseg/ops/support/internal_ops.h>

#include "ops/reference.h"

namespace dyseg::test::reference {
namespace {

struct Pixel {
  int64_t image, label;
  std::vector<double> probabilities;
};

std::vector<Pixel> counted_pixels(const Array& logits, const Array& labels) {
  const Array probabilities = softmax(logits, 1);
  std::vector<Pixel> pixels;
  generate(labels.shape, [&](const Index& i) {
    if (labels.at(i) == 255) return 0.0;
    pixels.push_back({i[1], static_cast<int64_t>(labels.at(i)), {}});
    for (int64_t c = 0; c < logits.shape[1]; ++c)
      pixels.back().probabilities.push_back(probabilities.at({i[1], c, i[2], i[3]}));
    return 0.0;
  });
  return pixels;
}

}  // namespace

Array label_probability(const Array& logits, const Array& labels) {
  const Array probabilities = softmax(logits, 1);
  return generate(labels.shape, [&](const Index& i) {
    return labels.at(i) == 255 ? 0 : probabilities.at({i[1], static_cast<int64_t>(labels.at(i)), i[2], i[3]});
  });
}

Array ohem_cross_entropy(const Array& logits, const Array& labels, const Array& weights, double threshold,
                         size_t min_kept) {
  const std::vector<Pixel> pixels = counted_pixels(logits, labels);
  std::vector<double> ease;
  ease.reserve(pixels.size());
  for (const Pixel& pixel : pixels) ease.push_back(pixel.probabilities[pixel.label]);
  std::ranges::sort(ease);
  const double bound = min_kept < ease.size() ? std::max(threshold, ease[min_kept - 1]) : 2;
  double loss = 0;
  double kept = 0;
  for (const Pixel& pixel : pixels) {
    if (pixel.probabilities[pixel.label] >= bound) continue;
    loss -= weights.values[pixel.label] * std::log(pixel.probabilities[pixel.label]);
    ++kept;
  }
  return scalar(loss / (kept + 1e-5 * static_cast<double>(labels.values.size())));
}

Array dice_loss(const Array& logits, const Array& labels, const Array& weights, double smooth) {
  const int64_t classes = logits.shape[1];
  std::vector<double> overlaps(logits.shape[0] * classes);
  std::vector<double> areas = overlaps;
  for (const Pixel& pixel : counted_pixels(logits, labels)) {
    overlaps[pixel.image * classes + pixel.label] += pixel.probabilities[pixel.label];
    for (int64_t c = 0; c < classes; ++c)
      areas[pixel.image * classes + c] += pixel.probabilities[c] + (c == pixel.label ? 1 : 0);
  }
  double loss = 0;
  for (size_t i = 0; i < areas.size(); ++i)
    loss += weights.values[i % classes] * (1 - (2 * overlaps[i] + smooth) / (areas[i] + smooth + 1e-8));
  return scalar(loss / static_cast<double>(areas.size()));
}

Array lovasz_softmax(const Array& logits, const Array& labels, bool present_only) {
  const std::vector<Pixel> pixels = counted_pixels(logits, labels);
  double loss = 0;
  double classes = 0;
  for (int64_t c = 0; c < logits.shape[1]; ++c) {
    std::vector<std::pair<double, double>> errors_and_truths;
    double all = 0;
    for (const Pixel& pixel : pixels) {
      const double truth = pixel.label == c ? 1 : 0;
      errors_and_truths.emplace_back(std::abs(truth - pixel.probabilities[c]), truth);
      all += truth;
    }
    if (present_only && all == 0) continue;
    std::ranges::sort(errors_and_truths, std::greater());
    double inside = 0;
    double outside = 0;
    double before = 0;
    for (const auto& [error, truth] : errors_and_truths) {
      inside += truth;
      outside += 1 - truth;
      const double jaccard = 1 - (all - inside) / (all + outside);
      loss += error * (jaccard - std::exchange(before, jaccard));
    }
    ++classes;
  }
  return scalar(classes == 0 ? 0 : loss / classes);
}

}  // namespace dyseg::test::reference

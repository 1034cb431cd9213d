#include <dyseg/engine/train/threshold_sample.h>

namespace dyseg {
namespace {

double pixels_of(const CheckedSet& set) {
  double pixels = 0;
  for (const auto& [size, count] : set.survey.sizes) pixels += static_cast<double>(size.area() * count);
  return pixels;
}

}  // namespace

double pixels_joining(double val_pixels) {
  constexpr double kEnough = 1 << 23, kMostTimes = 4;
  return std::clamp(kEnough - val_pixels, 0.0, kMostTimes * val_pixels);
}

std::shared_ptr<const Dataset> threshold_sample(const CheckedSet& train, const CheckedSet& val) {
  const double share = std::min(pixels_joining(pixels_of(val)) / pixels_of(train), 1.0);
  const auto count = static_cast<int64_t>(share * static_cast<double>(train.dataset->size()));
  return count == 0 ? nullptr : train.dataset->thinned_to(count);
}

}  // namespace dyseg

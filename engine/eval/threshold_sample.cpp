#include <dyseg/engine/eval/threshold_sample.h>

namespace dyseg {
namespace {

double pixels_of(const Survey& survey) {
  double pixels = 0;
  for (const auto& [size, count] : survey.sizes) pixels += static_cast<double>(size.area() * count);
  return pixels;
}

}  // namespace

double pixels_joining(double val_pixels) {
  constexpr double kEnough = 1 << 23, kMostTimes = 4;
  return std::clamp(kEnough - val_pixels, 0.0, kMostTimes * val_pixels);
}

std::shared_ptr<const Dataset> threshold_sample(const Dataset& train, const Survey& of_train, const Survey& of_val) {
  const double share = std::min(pixels_joining(pixels_of(of_val)) / pixels_of(of_train), 1.0);
  const auto count = static_cast<int64_t>(share * static_cast<double>(train.size()));
  return count == 0 ? nullptr : train.thinned_to(count);
}

}  // namespace dyseg

#include <algorithm>
#include <cmath>

#include <dyseg/engine/eval/roc_curves.h>
#include <dyseg/framework/ranks/ranks.h>

namespace dyseg {
namespace {

constexpr int64_t kBins = 4096;

/// Bins widen away from zero, so that they reach 1,490 either way: a confident model's pixels are still ranked.
int64_t bin_of(double log_odds) {
  return std::lround(std::fmin(std::fmax(std::asinh(log_odds) * 256 + kBins / 2.0, 0), kBins - 1));
}

}  // namespace

RocCurves::RocCurves(int64_t classes, int64_t ignore_index)
    : classes_(classes), ignore_index_(ignore_index), counts_(classes * kBins * 2) {}

size_t RocCurves::bytes_for(int64_t classes) { return classes * kBins * 2 * sizeof(int64_t); }

void RocCurves::add(const cv::Mat& label, const Tensor& logits, const Task& task) {
  if (classes_ == 0) return;
  const Tensor scores = logits.to(Device::cpu());
  const cv::Mat packed = label.clone();
  std::vector<double> log_odds(classes_);
  for (int64_t pixel = 0; pixel < scores.count() / classes_; ++pixel) {
    std::copy_n(scores.data() + pixel * classes_, classes_, log_odds.begin());
    task.to_log_odds(log_odds);
    for (int64_t c = 0; c < classes_; ++c) {
      const auto channel = static_cast<int>(c % packed.channels());
      const uint16_t truth = packed.ptr<uint16_t>()[pixel * packed.channels() + channel];
      if (truth != ignore_index_)
        ++counts_[(c * kBins + bin_of(log_odds[c])) * 2 + (task.layout().class_of(channel, truth) == c ? 1 : 0)];
    }
  }
}

void RocCurves::add(const RocCurves& other) {
  std::ranges::transform(counts_, other.counts_, counts_.begin(), std::plus());
}

void RocCurves::sum_over_ranks() {
  if (classes_ > 0) counts_ = dyseg::sum_over_ranks(std::move(counts_));
}

double RocCurves::threshold_for_true_area(int64_t id) const {
  constexpr double kMostLogOdds = 6;
  const auto pixels = [&](int64_t bin, int64_t has_class) { return counts_[(id * kBins + bin) * 2 + has_class]; };
  std::array<int64_t, 2> totals{};
  for (int64_t i = 0; i < 2 * kBins; ++i) totals[i % 2] += pixels(i / 2, i % 2);
  if (totals[0] == 0 || totals[1] == 0) return 0.5;
  int64_t bin = kBins - 1;
  int64_t missing = totals[1];
  for (; missing > pixels(bin, 0) + pixels(bin, 1); --bin) missing -= pixels(bin, 0) + pixels(bin, 1);
  const double place = static_cast<double>(bin) + 0.5 -
                       static_cast<double>(missing) / static_cast<double>(pixels(bin, 0) + pixels(bin, 1));
  return 1 / (1 + std::exp(-std::clamp(std::sinh((place - kBins / 2.0) / 256), -kMostLogOdds, kMostLogOdds)));
}

// The area is the chance that a pixel of the class ranks above one that is not. A tie counts half.
std::optional<double> RocCurves::mean_area() const {
  double total = 0;
  double curves = 0;
  for (int64_t c = 0; c < classes_; ++c) {
    double without = 0;
    double with = 0;
    double in_order = 0;
    for (int64_t i = c * kBins * 2; i < (c + 1) * kBins * 2; i += 2) {
      const auto no = static_cast<double>(counts_[i]);
      const auto yes = static_cast<double>(counts_[i + 1]);
      in_order += yes * (without + no / 2);
      without += no;
      with += yes;
    }
    if (with * without == 0) continue;
    total += in_order / (with * without);
    ++curves;
  }
  return curves == 0 ? std::nullopt : std::optional(total / curves);
}

}  // namespace dyseg

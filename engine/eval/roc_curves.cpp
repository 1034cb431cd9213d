#include <algorithm>
#include <cmath>

#include <dyseg/engine/eval/roc_curves.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/ops/ops.h>

namespace dyseg {
namespace {

constexpr int64_t kBins = 4096;
constexpr float kBinsPerUnit = 128;

int64_t bin_of(float log_odds) {
  return std::lround(std::fmin(std::fmax(log_odds * kBinsPerUnit + kBins / 2.0F, 0), kBins - 1));
}

}  // namespace

RocCurves::RocCurves(int64_t classes, int64_t ignore_index)
    : classes_(classes), ignore_index_(ignore_index), counts_(classes * kBins * 2) {}

size_t RocCurves::bytes_for(int64_t classes) { return classes * kBins * 2 * sizeof(int64_t); }

void RocCurves::add(const cv::Mat& label, const Tensor& logits, bool overlapping) {
  if (classes_ == 0) return;
  const Tensor scores = (overlapping ? logits : softmax(logits)).to(Device::cpu());
  const cv::Mat packed = label.clone();
  const float* score = scores.data();
  for (int64_t i = 0; i < scores.count(); ++i) {
    const int64_t c = i % classes_;
    const int64_t truth = packed.ptr<uint16_t>()[overlapping ? i : i / classes_];
    if (truth == ignore_index_) continue;
    const float log_odds = overlapping ? score[i] : std::log(score[i] / (1 - score[i]));
    ++counts_[(c * kBins + bin_of(log_odds)) * 2 + (truth == (overlapping ? 1 : c) ? 1 : 0)];
  }
}

void RocCurves::add(const RocCurves& other) {
  std::ranges::transform(counts_, other.counts_, counts_.begin(), std::plus());
}

void RocCurves::sum_over_ranks() {
  if (classes_ > 0) counts_ = dyseg::sum_over_ranks(std::move(counts_));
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

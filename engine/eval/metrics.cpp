#include <algorithm>
#include <numeric>

#include <Eigen/Core>

#include <dyseg/engine/eval/metrics.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

double ratio_or_zero(double part, double whole) { return whole == 0 ? 0 : part / whole; }

}  // namespace

PixelCounts::PixelCounts(int64_t classes, int64_t ignored, Device device)
    : totals(zeros({3, classes}, device, DType::Int64)),
      pairs(zeros({paired_classes(classes), paired_classes(classes)}, device, DType::Int64)),
      ignore_index(ignored),
      more_totals(3 * classes) {}

void PixelCounts::add(const Tensor& labels, const Tensor& predictions) const {
  count_classes(totals, labels, predictions, ignore_index);
  count_confusion(pairs, labels, predictions);
}

void PixelCounts::add_on_host(int64_t id, std::array<int64_t, 3> pixels) {
  for (int row = 0; row < 3; ++row) more_totals.at(row * totals.size(1) + id) += pixels[row];
}

std::vector<int64_t> PixelCounts::by_class() const {
  std::vector<int64_t> all = totals.to_vector<int64_t>();
  std::ranges::transform(all, more_totals, all.begin(), std::plus());
  return all;
}

ConfusionMatrix::ConfusionMatrix(std::vector<std::string> class_names, int64_t ignore_index)
    : names_(std::move(class_names)),
      ignore_index_(ignore_index),
      totals_(3 * names_.size()),
      pairs_(paired_classes(std::ssize(names_)) * paired_classes(std::ssize(names_))) {}

MemoryNeed ConfusionMatrix::need(int64_t classes) {
  const size_t bytes = paired_classes(classes) * paired_classes(classes) * sizeof(int64_t);
  return {bytes, 2 * bytes};  // The sums, and an image's on their way there.
}

double ConfusionMatrix::add(const PixelCounts& image) {
  const int64_t classes = std::ssize(names_);
  const std::vector<int64_t> totals = image.by_class();
  const std::vector<int64_t> pairs = image.pairs.to_vector<int64_t>();
  DYSEG_CHECK(totals.size() == totals_.size(), "{} counts for {} classes", totals.size(), classes);
  std::ranges::transform(totals_, totals, totals_.begin(), std::plus());
  std::ranges::transform(pairs_, pairs, pairs_.begin(), std::plus());
  if (const int64_t paired = paired_classes(classes); ignore_index_ >= 0 && ignore_index_ < paired)
    std::fill_n(&pairs_[ignore_index_ * paired], paired, 0);
  ++images_;
  const double labelled = std::accumulate(totals.begin(), totals.begin() + classes, 0.0);
  return ratio_or_zero(labelled - std::accumulate(totals.end() - classes, totals.end(), 0.0), labelled);
}

void ConfusionMatrix::sum_over_ranks() {
  totals_ = dyseg::sum_over_ranks(std::move(totals_));
  pairs_ = dyseg::sum_over_ranks(std::move(pairs_));
  images_ = dyseg::sum_over_ranks({images_})[0];
}

Metrics ConfusionMatrix::metrics() const {
  const auto row = [&](int64_t index) -> Eigen::VectorXd {
    return Eigen::Map<const Eigen::VectorX<int64_t>>(&totals_[index * names_.size()], std::ssize(names_))
        .cast<double>();
  };
  const Eigen::VectorXd labelled = row(0);
  const Eigen::VectorXd predicted = row(1);
  const Eigen::VectorXd correct = row(2);
  const double total = labelled.sum();
  if (total == 0)
    throw InputError("every label of the validation set is ignore_index {}, so there is nothing to score",
                     ignore_index_);

  Metrics result;
  result.images = images_;
  if (std::ranges::any_of(pairs_, [](int64_t pixels) { return pixels > 0; }) ||
      std::ssize(names_) > paired_classes(std::ssize(names_)))
    result.confusion = pairs_;
  const auto present = static_cast<double>(((labelled + predicted).array() > 0).count());
  for (int64_t c = 0; c < std::ssize(names_); ++c) {
    const double both = labelled[c] + predicted[c];
    result.classes.push_back({names_[c], static_cast<int64_t>(labelled[c]), both > 0,
                              ratio_or_zero(correct[c], both - correct[c]), ratio_or_zero(correct[c], predicted[c]),
                              ratio_or_zero(correct[c], labelled[c]), ratio_or_zero(2 * correct[c], both)});
    result.miou += result.classes.back().iou;
    result.dice += result.classes.back().dice;
  }
  result.miou /= present;
  result.dice /= present;
  result.accuracy = ratio_or_zero(correct.sum(), predicted.sum());
  const double by_chance = labelled.dot(predicted) / (total * total);
  result.kappa = by_chance == 1 ? 1 : (correct.sum() / total - by_chance) / (1 - by_chance);
  return result;
}

}  // namespace dyseg

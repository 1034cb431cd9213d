#include <Eigen/Core>

#include <dyseg/engine/metrics.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/ranks.h>

namespace dyseg {
namespace {

double ratio_or_zero(double part, double whole) { return whole == 0 ? 0 : part / whole; }

}  // namespace

ConfusionMatrix::ConfusionMatrix(std::vector<std::string> class_names, int64_t ignore_index)
    : names_(std::move(class_names)), ignore_index_(ignore_index), counts_(names_.size() * names_.size()) {}

void ConfusionMatrix::add(std::span<const int64_t> counts, int64_t images) {
  DYSEG_CHECK(counts.size() == counts_.size(), "{} counts for {} classes", counts.size(), names_.size());
  for (int64_t i = 0; i < std::ssize(counts); ++i)
    counts_[i] += i / std::ssize(names_) == ignore_index_ ? 0 : counts[i];
  images_ += images;
}

void ConfusionMatrix::sum_over_ranks() {
  counts_ = dyseg::sum_over_ranks(counts_);
  images_ = dyseg::sum_over_ranks({images_})[0];
}

Metrics ConfusionMatrix::metrics() const {
  using Counts = Eigen::Matrix<int64_t, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const Eigen::Map<const Counts> counts(counts_.data(), std::ssize(names_), std::ssize(names_));
  const Eigen::VectorXd correct = counts.diagonal().cast<double>();
  const Eigen::VectorXd labelled = counts.rowwise().sum().cast<double>();
  const Eigen::VectorXd predicted = counts.colwise().sum().transpose().cast<double>();
  const double total = labelled.sum();
  if (total == 0)
    throw InputError("every label of the validation set is ignore_index {}, so there is nothing to score",
                     ignore_index_);

  Metrics result;
  result.images = images_;
  result.confusion = counts_;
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
  result.accuracy = correct.sum() / total;
  const double by_chance = labelled.dot(predicted) / (total * total);
  result.kappa = by_chance == 1 ? 1 : (result.accuracy - by_chance) / (1 - by_chance);
  return result;
}

}  // namespace dyseg

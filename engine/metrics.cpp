#include <Eigen/Core>

#include <dyseg/engine/metrics.h>
#include <dyseg/framework/error.h>

namespace dyseg {
namespace {

double ratio_or_zero(double part, double whole) { return whole == 0 ? 0 : part / whole; }

}  // namespace

ConfusionMatrix::ConfusionMatrix(std::vector<std::string> class_names, int64_t ignore_index)
    : names_(std::move(class_names)), ignore_index_(ignore_index), counts_(names_.size() * names_.size()) {}

void ConfusionMatrix::add_image(std::span<const uint16_t> labels, std::span<const uint16_t> predictions) {
  DYSEG_CHECK(labels.size() == predictions.size(), "{} labels for {} predictions", labels.size(), predictions.size());
  const size_t classes = names_.size();
  for (size_t p = 0; p < labels.size(); ++p) {
    if (labels[p] == ignore_index_) continue;
    DYSEG_CHECK(labels[p] < classes && predictions[p] < classes, "label {} or prediction {} is not one of {} classes",
                labels[p], predictions[p], classes);
    ++counts_[labels[p] * classes + predictions[p]];
  }
  ++images_;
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

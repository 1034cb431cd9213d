#include <dyseg/framework/backend/kernel_math.h>
#include <dyseg/framework/launch.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

constexpr int64_t kRunLength = 64;

struct AddToPair {
  int64_t* counts;
  int64_t classes;

  DYSEG_HD void operator()(int64_t label, int64_t prediction, int64_t pixels) const {
    add_atomically(counts + label * classes + prediction, pixels);
  }
};

struct AddToClasses {
  int64_t* totals;
  int64_t classes, ignore_index;

  DYSEG_HD void operator()(int64_t label, int64_t prediction, int64_t pixels) const {
    if (label == ignore_index) return;
    add_atomically(totals + label, pixels);
    add_atomically(totals + classes + prediction, pixels);
    if (label == prediction) add_atomically(totals + 2 * classes + label, pixels);
  }
};

/// Neighbours mostly agree, so counting a stretch of them at once spares most of the atomic additions.
template <class Add>
struct CountRun {
  const int32_t *labels, *predictions;
  int64_t pixels;
  Add add;

  DYSEG_HD void operator()(int64_t run, int64_t /*column*/) const {
    const int64_t end = (run + 1) * kRunLength < pixels ? (run + 1) * kRunLength : pixels;
    for (int64_t first = run * kRunLength, p = first; first < end; first = p) {
      const int64_t label = labels[first];
      const int64_t prediction = predictions[first];
      while (p < end && labels[p] == label && predictions[p] == prediction) ++p;
      if (label < 0 || label >= add.classes || prediction < 0 || prediction >= add.classes) continue;
      add(label, prediction, p - first);
    }
  }
};

template <class Add>
void count_runs(const Tensor& labels, const Tensor& predictions, Add add) {
  DYSEG_CHECK(labels.shape() == predictions.shape(), "labels {} and predictions {} differ", labels.shape(),
              predictions.shape());
  for_each(labels.device(), {(labels.count() + kRunLength - 1) / kRunLength, 1},
           CountRun<Add>{labels.data<int32_t>(), predictions.data<int32_t>(), labels.count(), add});
}

}  // namespace

void count_confusion(const Tensor& counts, const Tensor& labels, const Tensor& predictions) {
  const Op op("count_confusion", {counts, labels, predictions});
  DYSEG_CHECK(counts.rank() == 2 && counts.size(0) == counts.size(1), "the counts {} are not square", counts.shape());
  count_runs(labels, predictions, AddToPair{counts.mutable_data<int64_t>(), counts.size(0)});
}

void count_classes(const Tensor& totals, const Tensor& labels, const Tensor& predictions, int64_t ignore_index) {
  const Op op("count_classes", {totals, labels, predictions});
  DYSEG_CHECK(totals.rank() == 2 && totals.size(0) == 3, "expected totals [3, classes], found {}", totals.shape());
  count_runs(labels, predictions, AddToClasses{totals.mutable_data<int64_t>(), totals.size(1), ignore_index});
}

}  // namespace dyseg

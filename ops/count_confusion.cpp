#include <dyseg/framework/kernel_math.h>
#include <dyseg/framework/launch.h>
#include <dyseg/ops/internal_ops.h>

namespace dyseg {
namespace {

constexpr int64_t kRunLength = 64;

/// Neighbours mostly agree, so counting a stretch of them at once spares most of the atomic additions.
struct CountRun {
  const int32_t *labels, *predictions;
  int64_t* counts;
  int64_t pixels, classes;

  DYSEG_HD void operator()(int64_t run, int64_t /*column*/) const {
    const int64_t end = (run + 1) * kRunLength < pixels ? (run + 1) * kRunLength : pixels;
    for (int64_t first = run * kRunLength, p = first; first < end; first = p) {
      const int64_t label = labels[first];
      const int64_t prediction = predictions[first];
      while (p < end && labels[p] == label && predictions[p] == prediction) ++p;
      if (label < 0 || label >= classes || prediction < 0 || prediction >= classes) continue;
      add_atomically(counts + label * classes + prediction, p - first);
    }
  }
};

}  // namespace

void count_confusion(const Tensor& counts, const Tensor& labels, const Tensor& predictions) {
  const Op op("count_confusion", {counts, labels, predictions});
  DYSEG_CHECK(counts.rank() == 2 && counts.size(0) == counts.size(1), "the counts {} are not square", counts.shape());
  DYSEG_CHECK(labels.shape() == predictions.shape(), "labels {} and predictions {} differ", labels.shape(),
              predictions.shape());
  for_each(counts.device(), {(labels.count() + kRunLength - 1) / kRunLength, 1},
           CountRun{labels.data<int32_t>(), predictions.data<int32_t>(), counts.mutable_data<int64_t>(), labels.count(),
                    counts.size(0)});
}

}  // namespace dyseg

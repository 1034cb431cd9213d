// Losses that keep small classes from being outweighed. As in PaddleSeg 2.9; each gives one number.
#pragma once

#include <vector>

#include <dyseg/ops/logits.h>

namespace dyseg {

struct OhemOptions {
  float threshold = 0.7F;
  int64_t min_kept = 10000;
};
/// Weighted cross-entropy over the pixels whose label has a probability under the threshold, or under the min_kept-th
/// lowest on this rank, divided by their count.
Tensor ohem_cross_entropy(const Logits& logits, const Tensor& labels, const OhemOptions& options,
                          const Tensor& class_weights = {}, int32_t ignore_index = 255);

struct TopKOptions {
  double share = 1;       ///< Of all of this rank's pixels, the ignored ones too.
  bool by_weight = true;  ///< Divide by the chosen pixels' weights, or else by their count.
};
/// Weighted cross-entropy over the pixels where it is largest. Ignored pixels that make up the share weigh 1.
Tensor top_k_cross_entropy(const Logits& logits, const Tensor& labels, const TopKOptions& options,
                           const Tensor& class_weights = {}, int32_t ignore_index = 255);

/// The mean over images and classes of weight * (1 - (2 overlap + smooth) / (both areas + smooth)).
Tensor dice_loss(const Tensor& logits, const Tensor& labels, float smooth, const Tensor& class_weights = {},
                 int32_t ignore_index = 255);

/// Berman et al.'s convex stand-in for 1 - IoU, on each rank's batch. It is the mean over the classes that `chosen`
/// ([C]) marks with 1, or without that, over those in the labels.
Tensor lovasz_softmax(const Tensor& logits, const Tensor& labels, const Tensor& chosen = {},
                      int32_t ignore_index = 255);

/// The same for yes-or-no questions. `truth` and `counted` are ones and zeros, of the shape of `logits`.
Tensor lovasz_hinge(const Tensor& logits, const Tensor& truth, const Tensor& counted);

}  // namespace dyseg

#pragma once

#include <vector>

#include <dyseg/models/layers.h>

namespace dyseg {

/// Of Hung et al.: tells label maps from predictions, pixel by pixel. It never sees the image.
class Discriminator : public Module {
 public:
  static constexpr int64_t kStride = 32;
  /// Of its layers' names, because checkpoints, messages and memory plans hold the segmenter's too.
  static constexpr const char* kPrefix = "discriminator.";

  /// The authors' has 64 `channels`.
  Discriminator(int64_t classes, int64_t channels);

  /// From class probabilities [N, classes, H, W] to the logit [N, 1, H, W] that they are a label.
  Tensor operator()(const Tensor& probabilities) const;

 private:
  std::vector<const Conv2d*> layers_;
};

}  // namespace dyseg

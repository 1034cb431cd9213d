// Parts that several heads have.
#pragma once

#include <dyseg/models/layers.h>

namespace dyseg {

/// Fuses a feature map with its own averages over a few coarse grids.
class PyramidPooling : public Module {
 public:
  PyramidPooling(int64_t in, int64_t out, const std::vector<int64_t>& bins = {1, 2, 3, 6}, bool align_corners = true);
  Tensor operator()(const Tensor& x) const;

 private:
  struct Level {
    int64_t bins;
    const ConvBn* reduce;
  };

  bool align_corners_;
  std::vector<Level> levels_;
  const ConvBn* fuse_;
};

/// A 3 x 3 convolution with batch norm and ReLU, dropout, and a classifier.
class ClassifierHead : public Module {
 public:
  struct Form {
    int64_t width;
    float dropout = 0;
    std::string unit = "conv_bn_relu", classifier = "conv";
  };

  ClassifierHead(int64_t in, int64_t classes, const Form& form);
  Tensor operator()(const Tensor& x) const { return classifier_(dropout_(unit_(x))); }
  const Conv2d& classifier() const { return classifier_; }

 private:
  const ConvBn& unit_;
  const Dropout& dropout_;
  const Conv2d& classifier_;
};

/// A convolution without a bias, and a norm over 32 groups of channels.
class ConvGroupNorm : public Module {
 public:
  static constexpr int64_t kGroups = 32;

  ConvGroupNorm(int64_t in, int64_t out, int64_t kernel, const ConvBnNames& names);
  Tensor operator()(const Tensor& x) const;

 private:
  const Conv2d& conv_;
  Tensor scale_, bias_;
};

/// All maps at the first one's size, side by side.
Tensor concat_resized(std::vector<Tensor> maps, bool align_corners);

}  // namespace dyseg

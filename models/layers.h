// Layers, with PaddleSeg's tensor names and first values.
#pragma once

#include <optional>

#include <dyseg/framework/box.h>
#include <dyseg/framework/module.h>
#include <dyseg/ops/ops.h>

namespace dyseg {

struct Conv2dOptions {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t groups = 1;
  int64_t padding = -1;  ///< By default, what keeps the size at stride 1.
  bool bias = true;
  bool same_padding = false;  ///< See ConvOptions.
  float deviation = 0;        ///< Of the first weights; by default, He's rule.
};

class Conv2d : public Module {
 public:
  Conv2d(int64_t in, int64_t out, const Conv2dOptions& options);
  /// Float32 in every precision.
  Tensor operator()(const Tensor& x) const { return to_float32(convolve(x)); }
  /// Bfloat16 under Precision::Bf16.
  Tensor convolve(const Tensor& x) const;

 private:
  friend class ConvBn;

  ConvOptions options_;
  Tensor weight_, bias_;
};

class BatchNorm2d : public Module {
 public:
  explicit BatchNorm2d(int64_t channels);
  Tensor operator()(const Tensor& x, const NormTail& tail = {}) const;

  /// A frozen layer uses its running statistics in training too, and does not train its scale and bias.
  void set_frozen(bool frozen);

 private:
  friend class ConvBn;

  BatchNormOptions options() const { return {.use_batch_statistics = training() && !frozen_}; }

  BatchNormTensors tensors_;
  bool frozen_ = false;
};

class Dropout : public Module {
 public:
  explicit Dropout(float probability) : probability_(probability) {}
  Tensor operator()(const Tensor& x) const;

 private:
  float probability_;
};

enum class Activation { None, Relu };

/// Of a ConvBn's two layers, in weight files.
struct ConvBnNames {
  std::string conv = "_conv", norm = "_batch_norm";
};

/// activation(batch_norm(conv(x)) + shortcut)
class ConvBn : public Module {
 public:
  ConvBn(int64_t in, int64_t out, const Conv2dOptions& options, Activation activation = Activation::Relu,
         const ConvBnNames& names = {});
  Tensor operator()(const Tensor& x, const Tensor& shortcut = {}) const;
  /// On concat({x, resize_like(levels[0], x), ...}), but faster. x may be `part` of a plane, for a Tiling. The layer
  /// must be a plain 3 x 3.
  Tensor on_pyramid(const Tensor& x, const std::vector<Tensor>& levels, bool align_corners,
                    const std::optional<Part>& part) const;

 private:
  Conv2d& conv_;
  BatchNorm2d& norm_;
  Activation activation_;
};

}  // namespace dyseg

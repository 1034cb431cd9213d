#pragma once

#include <dyseg/framework/tensor.h>

namespace dyseg {

/// y = softmax(scale q k') v, for each image and head. The tensors are [N, C, H, W], of one type, and a pixel is a
/// token.
struct Attention {
  /// As many channels of a tensor as y has. So one product's result can hold several of q, k and v.
  struct Channels {
    int64_t pitch() const { return tensor.size(1); }
    int64_t tokens() const { return tensor.plane().area(); }

    Tensor tensor = {};
    int64_t first = 0;
  };

  Channels q, k, v;
  Tensor y;
  Tensor log_sums;  ///< Float32 [N, heads, queries]: the log of each softmax's divisor, for backward.
  float scale;
  /// With these it stands for the backward pass. Each gradient lies in its tensor as its input does.
  Tensor dy = {};
  Channels dq = {}, dk = {}, dv = {};
  /// Int32 [N]. With these, a fused forward pass reads only so many tokens, and the rest is padding.
  Tensor real_queries = {}, real_keys = {};

  bool is_backward() const { return dy.defined(); }
  int64_t images() const { return y.size(0); }
  int64_t heads() const { return log_sums.size(1); }
  int64_t depth() const { return y.size(1) / heads(); }
  int64_t queries() const { return q.tokens(); }
  int64_t keys() const { return k.tokens(); }

  /// Whether a GPU with these options asks cuDNN for it.
  bool suits_cudnn(const ComputeOptions& options) const {
    // The backward pass sums dq in any order, although its engines carry no such note.
    return options.path != GpuPath::Plain && y.dtype() == DType::BFloat16 &&
           !(is_backward() && options.deterministic) && depth() % 8 == 0 && depth() <= 128;
  }
  /// What cuDNN's engine may take besides. Some engines would keep all the scores.
  int64_t most_workspace_bytes() const { return (1 << 20) + 8 * images() * (queries() + keys()) * y.size(1); }
};

}  // namespace dyseg

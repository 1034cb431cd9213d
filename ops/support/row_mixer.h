#pragma once

#include <span>

#include <dyseg/framework/tensor.h>

namespace dyseg {

/// mix_rows() on the CPU, for tensors of either floating type.
class RowMixer {
 public:
  struct Source {
    int64_t row;
    float weight;
  };

  RowMixer(const Tensor& in, const Tensor& out, int64_t columns);
  void operator()(int64_t row, std::span<const Source> sources) const { mix_(*this, row, sources); }

 private:
  template <class In, class Out>
  static void mix(const RowMixer& own, int64_t row, std::span<const Source> sources);

  void (*mix_)(const RowMixer&, int64_t, std::span<const Source>) = nullptr;
  const void* in_;
  void* out_;
  int64_t columns_;
};

}  // namespace dyseg

#include <dyseg/framework/launch.h>
#include <dyseg/ops/internal_ops.h>

namespace dyseg {
namespace {

template <class T>
struct Paste {
  const T* in;
  const Patch* patches;
  T* out;
  int64_t height, width, channels;
  DYSEG_HD void operator()(int64_t row, int64_t i) const {
    const int64_t y = row % height;
    const Patch& patch = patches[row / height];
    const Box& box = patch.window;
    const bool inside =
        y >= box.top && y < box.top + box.height && i >= box.left * channels && i < (box.left + box.width) * channels;
    out[row * width * channels + i] = in[(inside ? patch.source * height + y : row) * width * channels + i];
  }
};

template <class T>
Tensor pasted(const Tensor& x, const Tensor& patches) {
  const auto [height, width] = x.plane();
  const int64_t channels = x.rank() == 4 ? x.size(1) : 1;
  Tensor y = empty_like(x);
  for_each(
      x.device(), {x.size(0) * height, width * channels},
      Paste<T>{x.data<T>(), static_cast<const Patch*>(patches.raw()), y.mutable_data<T>(), height, width, channels});
  return y;
}

}  // namespace

Tensor cut_mix(const Tensor& x, const std::vector<Patch>& patches) {
  const Op op("cut_mix", {x});
  DYSEG_CHECK(x.rank() >= 3 && x.size(0) == std::ssize(patches), "expected images or labels of {} samples, got {}",
              patches.size(), x.shape());
  for (const Patch& patch : patches)
    DYSEG_CHECK(patch.source >= 0 && patch.source < x.size(0), "input {} has no sample {}", x.shape(), patch.source);
  const Tensor table = empty({x.size(0), sizeof(Patch)}, x.device(), DType::UInt8);
  table.write_logical(patches.data());
  return op.record(x.dtype() == DType::Int32 ? pasted<int32_t>(x, table) : pasted<float>(x, table));
}

}  // namespace dyseg

#include <dyseg/framework/launch.h>
#include <dyseg/framework/replay/live_values.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/internal_ops.h>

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
  for_each(x.device(), {x.size(0) * height, width * channels},
           Paste<T>{x.data<T>(), values_in<Patch>(patches), y.mutable_data<T>(), height, width, channels});
  return y;
}

std::vector<Patch> patches_to_test() { return {{2, {1, 2, 3, 4}}, {0, {}}, {1, {0, 0, 5, 1}}}; }

Array exact_cut_mix(const Arrays& in, const Attributes& /*a*/) {
  const std::vector<Patch> patches = patches_to_test();
  return exact::generate(in[0].shape, [&](const Index& i) {
    const Patch& patch = patches[i[in[0].slot(0)]];
    return (patch.window & Box{i[2], i[3], 1, 1}).empty() ? in[0].at(i) : in[0].at(i, 0, patch.source);
  });
}

// Only for tests: a call's patches are no attributes.
const DescribedOp kCutMix({
    .name = "cut_mix",
    .run = [](const Tensors& in,
              const Attributes& /*a*/) { return cut_mix(to_float32(in[0].detach()), patches_to_test); },
    .cases =
        [] {
          return OpCases{{{{{3, 2, 5, 7}}}}, {{{{3, 5, 7}, Drawn::Classes, 9}}}};
        },
    .reference = exact_cut_mix,
    .has_gradient = false,
});

}  // namespace

Tensor cut_mix(const Tensor& x, const std::function<std::vector<Patch>()>& draw_patches) {
  const Op op("cut_mix", {x});
  DYSEG_CHECK(x.rank() >= 3, "expected images or labels, got {}", x.shape());
  const Tensor table = live_values(x.device(), x.size(0) * sizeof(Patch), [draw_patches, shape = x.shape()](void* to) {
    const std::vector<Patch> patches = draw_patches();
    DYSEG_CHECK(shape[0] == std::ssize(patches), "expected images or labels of {} samples, got {}", patches.size(),
                shape);
    for (const Patch& patch : patches)
      DYSEG_CHECK(patch.source >= 0 && patch.source < shape[0], "input {} has no sample {}", shape, patch.source);
    std::ranges::copy(patches, static_cast<Patch*>(to));
  });
  return op.record(x.dtype() == DType::Int32 ? pasted<int32_t>(x, table) : pasted<float>(x, table));
}

}  // namespace dyseg

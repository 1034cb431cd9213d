#include <algorithm>

#include <dyseg/ops/support/row_mixer.h>

namespace dyseg {

template <class In, class Out>
void RowMixer::mix(const RowMixer& own, int64_t row, std::span<const Source> sources) {
  constexpr int64_t kRun = 512;
  const int64_t columns = own.columns_;
  const size_t terms = sources.size();
  for (int64_t first = 0; first < columns; first += kRun) {
    const int64_t count = std::min(kRun, columns - first);
    float sums[kRun];
    for (size_t k = 0; k < terms; ++k) {
      const In* const values = static_cast<const In*>(own.in_) + sources[k].row * columns + first;
      const float weight = sources[k].weight;
      for (int64_t i = 0; i < count; ++i) sums[i] = (k == 0 ? 0 : sums[i]) + weight * static_cast<float>(values[i]);
    }
    Out* const to = static_cast<Out*>(own.out_) + row * columns + first;
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<Out>(terms == 0 ? 0 : sums[i]);
  }
}

RowMixer::RowMixer(const Tensor& in, const Tensor& out, int64_t columns)
    : in_(in.raw()), out_(out.mutable_raw()), columns_(columns) {
  dispatch_floating(
      in.dtype(), [&]<class In>(In) { dispatch_floating(out.dtype(), [&]<class Out>(Out) { mix_ = mix<In, Out>; }); });
}

}  // namespace dyseg

#include <algorithm>

#include <dyseg/ops/support/row_mixer.h>

namespace dyseg {

template <class In, class Out>
void RowMixer::mix(const RowMixer& own, int64_t row, std::span<const Source> sources) {
  constexpr int64_t kRun = 512;
  const int64_t columns = own.columns_;
  for (int64_t first = 0; first < columns; first += kRun) {
    const int64_t count = std::min(kRun, columns - first);
    float sums[kRun];
    if (sources.empty()) std::fill_n(sums, count, 0.0F);
    for (const Source& source : sources) {
      const In* const values = static_cast<const In*>(own.in_) + source.row * columns + first;
      const float weight = source.weight;
      const bool is_first = &source == sources.data();
      for (int64_t i = 0; i < count; ++i) sums[i] = (is_first ? 0 : sums[i]) + weight * static_cast<float>(values[i]);
    }
    Out* const to = static_cast<Out*>(own.out_) + row * columns + first;
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<Out>(sums[i]);
  }
}

RowMixer::RowMixer(const Tensor& in, const Tensor& out, int64_t columns)
    : in_(in.raw()), out_(out.mutable_raw()), columns_(columns) {
  dispatch_floating(
      in.dtype(), [&]<class In>(In) { dispatch_floating(out.dtype(), [&]<class Out>(Out) { mix_ = mix<In, Out>; }); });
}

}  // namespace dyseg

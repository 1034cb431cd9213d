#include <dyseg/ops/elementwise.h>

namespace dyseg::detail {
namespace {

constexpr int64_t kRun = 1024;

/// Reads a tensor as float32, and as if it had the result's shape.
class RunReader {
 public:
  RunReader(const Tensor& x, const Shape& result) : steps_(x.defined() ? x.shape() : result, result) {
    if (!x.defined()) return;
    if (x.dtype() == DType::BFloat16) {
      rounded_ = x.data<BFloat16>();
    } else {
      exact_ = x.data();
    }
    if (x.count() == result.count()) steps_ = BroadcastSteps({x.count()}, {x.count()});
    if (x.count() == 1) steps_ = BroadcastSteps({1}, {result.count()});
  }

  /// Where they lie, or in `room`.
  const float* operator()(int64_t first, int64_t count, float* room) const {
    if (exact_ == nullptr && rounded_ == nullptr) return nullptr;
    const int64_t columns = steps_.extents[3];
    for (int64_t done = 0, row = first / columns, column = first % columns; done < count; ++row, column = 0) {
      const int64_t length = std::min(columns - column, count - done);
      const int64_t outer = row / steps_.extents[2];
      const int64_t at = outer / steps_.extents[1] * steps_.strides[0] + outer % steps_.extents[1] * steps_.strides[1] +
                         row % steps_.extents[2] * steps_.strides[2] + column * steps_.strides[3];
      if (exact_ != nullptr && length == count && steps_.strides[3] == 1) return exact_ + at;
      exact_ != nullptr ? widen(exact_ + at, length, room + done) : widen(rounded_ + at, length, room + done);
      done += length;
    }
    return room;
  }

 private:
  template <class T>
  void widen(const T* from, int64_t count, float* to) const {
    if (steps_.strides[3] == 0) return void(std::fill_n(to, count, static_cast<float>(*from)));
    DYSEG_INDEPENDENT_ITERATIONS
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<float>(from[i]);
  }

  BroadcastSteps steps_;
  const float* exact_ = nullptr;
  const BFloat16* rounded_ = nullptr;
};

}  // namespace

void map_runs_on_host(const Tensor& a, const Tensor& b, const Tensor& y,
                      const std::function<void(const float*, const float*, float*, int64_t)>& body) {
  const RunReader read_a(a, y.shape());
  const RunReader read_b(b, y.shape());
  BFloat16* const rounded = y.dtype() == DType::BFloat16 ? y.mutable_data<BFloat16>() : nullptr;
  float* const exact = rounded == nullptr ? y.mutable_data() : nullptr;
  const int64_t total = y.count();
  parallel_for((total + kRun - 1) / kRun, kRun, [&](int64_t begin, int64_t end) {
    alignas(64) float rooms[3][kRun];
    for (int64_t first = begin * kRun; first < std::min(end * kRun, total); first += kRun) {
      const int64_t count = std::min(kRun, total - first);
      body(read_a(first, count, rooms[0]), read_b(first, count, rooms[1]),
           rounded == nullptr ? exact + first : rooms[2], count);
      if (rounded != nullptr)
        std::transform(rooms[2], rooms[2] + count, rounded + first, [](float value) { return BFloat16(value); });
    }
  });
}

}  // namespace dyseg::detail

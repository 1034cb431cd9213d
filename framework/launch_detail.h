// The launchers' vocabulary and their device-independent parts. Include launch.h instead.
#pragma once

#include <algorithm>
#include <functional>
#include <typeinfo>

#include <dyseg/framework/packet.h>
#include <dyseg/framework/portable.h>
#include <dyseg/framework/tensor.h>

#if defined(__clang__) || defined(__CUDA_ARCH__)
#define DYSEG_INDEPENDENT_ITERATIONS
#else
#define DYSEG_INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif

namespace dyseg {

struct Grid {
  int64_t rows, columns;
};

struct Range {
  int64_t begin, end;
};

template <int N>
struct Sums {
  static constexpr int kCount = N;
  float value[N];
};

struct WeightedRow {
  const float* values;
  float weight;
};

/// Deals [0, count) to the CPU's threads as body(begin, end), which must not throw. `cost` is the number of elements
/// that one index stands for: small jobs stay on the calling thread.
void parallel_for(int64_t count, int64_t cost, const std::function<void(int64_t, int64_t)>& body);

namespace detail {

/// The elements of one access. A kernel takes that of the narrowest type that it moves in bulk.
template <class T>
constexpr int widest() {
  return detail::kWidestAccess / sizeof(T);
}

/// A tensor of either floating type, or none. The branch costs a GPU nothing, and spares a copy of the kernel for each
/// type.
class FloatsIn {
 public:
  explicit FloatsIn(const Tensor& tensor)
      : bf16_(tensor.defined() && tensor.dtype() == DType::BFloat16 ? tensor.data<BFloat16>() : nullptr),
        exact_(tensor.defined() && bf16_ == nullptr ? tensor.data() : nullptr) {}

  /// All `otherwise` if there is no tensor.
  template <int W>
  DYSEG_HD Packet<W> at(int64_t i, float otherwise = 0) const {
    if (bf16_ != nullptr) return load<W>(bf16_ + i);
    return exact_ != nullptr ? load<W>(exact_ + i) : by_lane<W>([&](int /*lane*/) { return otherwise; });
  }

 private:
  const BFloat16* bf16_;
  const float* exact_;
};

class FloatsOut {
 public:
  explicit FloatsOut(const Tensor& tensor)
      : bf16_(tensor.dtype() == DType::BFloat16 ? tensor.mutable_data<BFloat16>() : nullptr),
        exact_(bf16_ == nullptr ? tensor.mutable_data() : nullptr) {}

  template <int W>
  DYSEG_HD void put(int64_t i, const Packet<W>& packet) const {
    if (bf16_ != nullptr) return store(bf16_ + i, packet);
    store(exact_ + i, packet);
  }
  template <int W, class Element>
  DYSEG_HD void fill(int64_t i, const Element& element) const {
    put(i, by_lane<W>(element));
  }

 private:
  BFloat16* bf16_;
  float* exact_;
};

/// A tensor of any one type, which is read and written as it is.
template <class T>
struct ElementsIn {
  explicit ElementsIn(const Tensor& tensor) : values(tensor.data<T>()) {}
  template <int W>
  DYSEG_HD InMemory<T, W> at(int64_t i) const {
    if constexpr (W == 1) {
      return {{values[i]}};
    } else {
      return *reinterpret_cast<const InMemory<T, W>*>(values + i);
    }
  }

  const T* values;
};

template <class T>
struct ElementsOut {
  explicit ElementsOut(const Tensor& tensor) : values(tensor.mutable_data<T>()) {}
  /// Writes element(0), element(1), ... from i on.
  template <int W, class Element>
  DYSEG_HD void fill(int64_t i, const Element& element) const {
    if constexpr (W == 1) {
      values[i] = element(0);
    } else {
      InMemory<T, W> run;
      DYSEG_UNROLLED
      for (int lane = 0; lane < W; ++lane) run[lane] = element(lane);
      *reinterpret_cast<InMemory<T, W>*>(values + i) = run;
    }
  }

  T* values;
};

/// How many elements of a tensor a kernel moves at once.
template <class Kernel>
constexpr int lanes_of() {
  if constexpr (requires { Kernel::kLanes; }) {
    return Kernel::kLanes;
  } else {
    return 1;
  }
}

/// For `dyseg bench`, which counts launches.
void note_launch(const std::type_info& kernel, int lanes);
/// Of a GPU, or of meta in the place of one.
bool takes_tuned_path(Device device);
int64_t multiprocessor_count(Device device);

constexpr int kWarp = 32, kBlockThreads = 256;

/// The blocks of a launch, and the threads of each.
struct Geometry {
  Grid blocks, threads;
};

/// A thread takes `width` columns, and the device runs `resident_blocks` at a time.
Geometry visit_geometry(Grid grid, int width, int64_t resident_blocks);
Geometry sum_geometry(Grid grid, int width, int64_t resident_blocks);
Geometry partial_sum_geometry(Grid partial);
Geometry row_geometry(Grid grid, int width, int64_t resident_blocks);

// What a GPU launches has a kWidth, and columns(c), which gives the function of a row for that many columns from c on.

template <class Kernel>
struct Narrow {
  static constexpr int kWidth = 1, kLanes = lanes_of<Kernel>();
  Kernel kernel;
  DYSEG_HD auto columns(int64_t c) const {
    return [this, c](int64_t row) { kernel(row, c); };
  }
};

template <class Kernel>
struct NarrowTerms {
  static constexpr int kWidth = 1, kLanes = lanes_of<Kernel>();
  static constexpr int kTerms = decltype(std::declval<const Kernel&>()(0, 0))::kCount;
  Kernel kernel;
  DYSEG_HD auto columns(int64_t c) const {
    return [this, c](int64_t row) {
      const Sums<kTerms> sums = kernel(row, c);
      PacketTerms<kTerms, 1> terms;
      DYSEG_UNROLLED
      for (int k = 0; k < kTerms; ++k) terms.term[k][0] = sums.value[k];
      return terms;
    };
  }
};

template <class Kernel>
constexpr int kTermsOf = decltype(std::declval<const Kernel&>().columns(0)(0))::kCount;

/// Writes a column's sums to out[term, column].
struct StoreSums {
  float* out;
  int64_t columns;
  template <int N>
  DYSEG_HD void operator()(int64_t c, const Sums<N>& sums) const {
    DYSEG_UNROLLED
    for (int k = 0; k < N; ++k) out[k * columns + c] = sums.value[k];
  }
};

/// Each block has left `joined` sums for each column, side by side.
template <int N>
struct PartialSums {
  const float* partial;
  int64_t columns;
  uint32_t joined;
  DYSEG_HD Sums<N> operator()(int64_t row, int64_t c) const {
    const int64_t block = static_cast<uint32_t>(row) / joined;
    Sums<N> sums;
    DYSEG_UNROLLED
    for (int k = 0; k < N; ++k) sums.value[k] = partial[(row + (block * (N - 1) + k) * joined) * columns + c];
    return sums;
  }
};

/// `add_rows(begin, end, sums)` adds those rows' terms to sums[term * columns + column].
Tensor sum_rows_on_host(Grid grid, int terms, const std::function<void(int64_t, int64_t, float*)>& add_rows);

template <class Kernel>
struct RowsOnly {
  Kernel kernel;
  DYSEG_HD void operator()(int64_t row, int64_t /*column*/) const { kernel(row); }
};

/// A row of the grid is a run of W elements. The last may be cut short.
template <int W, class Kernel>
struct Runs {
  static constexpr int kWidth = 1, kLanes = W;
  Kernel kernel;
  int64_t count;
  DYSEG_HD auto columns(int64_t /*c*/) const {
    return [this](int64_t run) {
      if ((run + 1) * W <= count) return kernel.template at<W>(run * W);
      DYSEG_ROLLED
      for (int64_t i = run * W; i < count; ++i) kernel.template at<1>(i);
    };
  }
};

template <class Kernel>
struct Singly {
  Kernel kernel;
  DYSEG_HD void operator()(int64_t i) const { kernel.template at<1>(i); }
};

template <class Kernel>
struct OneColumn {
  static constexpr int kLanes = lanes_of<Kernel>();
  Kernel kernel;
  DYSEG_HD void operator()(int64_t row, int64_t column) const { kernel(row, Range{column, column + 1}); }
};

template <class Kernel>
struct MixElement {
  Kernel kernel;
  float* out;
  int64_t columns;
  DYSEG_HD void operator()(int64_t row, int64_t column) const {
    const Range sources = kernel.sources(row);
    float sum = 0;
    for (int64_t k = sources.begin; k < sources.end; ++k) {
      const WeightedRow source = kernel.source(row, k);
      sum += source.weight * source.values[column];
    }
    out[row * columns + column] = sum;
  }
};

/// Lane l sums rows l, l + lanes, ... into out[l, term, column], so that neighbouring threads read neighbouring memory.
template <class Kernel>
struct SumLane {
  Kernel kernel;
  float* out;
  Grid grid;
  int64_t lanes;
  DYSEG_HD void operator()(int64_t lane, int64_t column) const {
    using Terms = decltype(kernel(0, 0));
    Terms sum{};
    for (int64_t row = lane; row < grid.rows; row += lanes) {
      const Terms terms = kernel(row, column);
      for (int k = 0; k < Terms::kCount; ++k) sum.value[k] += terms.value[k];
    }
    for (int k = 0; k < Terms::kCount; ++k) out[(lane * Terms::kCount + k) * grid.columns + column] = sum.value[k];
  }
};

struct ReadElement {
  const float* in;
  int64_t columns;
  DYSEG_HD Sums<1> operator()(int64_t row, int64_t column) const { return {{in[row * columns + column]}}; }
};

/// sum_rows on a GPU's plain path: a tree of launches without atomics, barriers or shared memory.
template <class Kernel, class Launch>
Tensor sum_rows_in_lanes(Device device, Grid grid, const Kernel& kernel, const Launch& launch) {
  constexpr int64_t kRowsPerLane = 64;
  constexpr int64_t kTerms = decltype(kernel(0, 0))::kCount;
  const auto lanes_for = [](int64_t rows) { return std::max<int64_t>(1, (rows + kRowsPerLane - 1) / kRowsPerLane); };
  const int64_t width = kTerms * grid.columns;

  int64_t lanes = lanes_for(grid.rows);
  Tensor sums = empty({lanes, width}, device);
  launch(Grid{lanes, grid.columns}, SumLane<Kernel>{kernel, sums.mutable_data(), grid, lanes});
  while (lanes > 1) {
    const Tensor partial = sums;
    const Grid remaining{lanes, width};
    lanes = lanes_for(lanes);
    sums = empty({lanes, width}, device);
    launch(Grid{lanes, width}, SumLane<ReadElement>{{partial.data(), width}, sums.mutable_data(), remaining, lanes});
  }
  return sums.view({kTerms, grid.columns});
}

}  // namespace detail
}  // namespace dyseg

// Launchers for kernels whose time goes into moving memory. Unlike launch.h, this header is not installed.
//
// Such a kernel is still written once. `columns<W>(c)` loads what the W columns from c on need, and returns the
// function of a row. On a GPU's tuned path, W is the first of Widest, Widest / 2, ... that the shape allows. Elsewhere
// it is 1, and the CPU's compiler vectorises the loop over the columns.
#pragma once

#include <numeric>

#include <dyseg/framework/launch.h>

// Goes before a short loop that the CPU should vectorise.
#ifdef __CUDACC__
#pragma nv_diag_suppress 1675  // nvcc does not know the pragma below, but hands it on to GCC.
#endif
#ifdef __CUDA_ARCH__
#define DYSEG_ALONG_RUN
#else
#define DYSEG_ALONG_RUN _Pragma("GCC unroll 1")  // Unrolled early, GCC would not vectorise it.
#endif

namespace dyseg {

using detail::by_lane;
using detail::load;
using detail::Packet;
using detail::PacketTerms;
using detail::store;
using detail::StoreSums;

/// The elements of one access. A kernel takes that of the narrowest type that it moves in bulk.
template <class T>
constexpr int widest() {
  return detail::kWidestAccess / sizeof(T);
}

/// A tensor of either real type, or none. The branch costs a GPU nothing, and spares a copy of the kernel for each
/// type.
class RealsIn {
 public:
  explicit RealsIn(const Tensor& tensor)
      : rounded_(tensor.defined() && tensor.dtype() == DType::BFloat16 ? tensor.data<BFloat16>() : nullptr),
        exact_(tensor.defined() && rounded_ == nullptr ? tensor.data() : nullptr) {}

  /// All `otherwise` if there is no tensor.
  template <int W>
  DYSEG_HD Packet<W> at(int64_t i, float otherwise = 0) const {
    if (rounded_ != nullptr) return load<W>(rounded_ + i);
    return exact_ != nullptr ? load<W>(exact_ + i) : by_lane<W>([&](int /*lane*/) { return otherwise; });
  }

 private:
  const BFloat16* rounded_;
  const float* exact_;
};

class RealsOut {
 public:
  explicit RealsOut(const Tensor& tensor)
      : rounded_(tensor.dtype() == DType::BFloat16 ? tensor.mutable_data<BFloat16>() : nullptr),
        exact_(rounded_ == nullptr ? tensor.mutable_data() : nullptr) {}

  template <int W>
  DYSEG_HD void put(int64_t i, const Packet<W>& packet) const {
    if (rounded_ != nullptr) return store(rounded_ + i, packet);
    store(exact_ + i, packet);
  }

 private:
  BFloat16* rounded_;
  float* exact_;
};

namespace detail {

template <int W, class Kernel>
struct Wide {
  static constexpr int kWidth = W;
  Kernel kernel;
  DYSEG_HD auto columns(int64_t c) const { return kernel.template columns<W>(c); }
};

template <int W, class Kernel>
struct Runs {
  Kernel kernel;
  DYSEG_HD void operator()(int64_t run) const { kernel.template at<W>(run * W); }
};

template <class Kernel>
struct SingleTerms {
  static constexpr int kTerms = kTermsOf<Wide<1, Kernel>>;
  Kernel kernel;
  DYSEG_HD Sums<kTerms> operator()(int64_t row, int64_t c) const {
    const auto terms = kernel.template columns<1>(c)(row);
    Sums<kTerms> sums;
    for (int k = 0; k < kTerms; ++k) sums.value[k] = terms.term[k][0];
    return sums;
  }
};

template <int N, class Finish>
struct FinishStoredSums {
  const float* sums;
  int64_t columns;
  Finish finish;
  DYSEG_HD void operator()(int64_t c) const {
    Sums<N> own;
    for (int k = 0; k < N; ++k) own.value[k] = sums[k * columns + c];
    finish(c, own);
  }
};

/// Calls body(width) with the first of W, W / 2, ... that divides `elements`, as a std::integral_constant.
template <int W, class Body>
void with_width_dividing(int64_t elements, const Body& body) {
  if constexpr (W > 1) {
    if (elements % W != 0) return with_width_dividing<W / 2>(elements, body);
  }
  body(std::integral_constant<int, W>());
}

}  // namespace detail

/// Calls kernel.columns<W>(c)(row) over the grid. For a window on wider rows, `alignment` is a common divisor of its
/// offsets and pitches. A kernel with loops of its own does not vectorise across calls, so it asks for WidestOnHost.
template <int Widest, int WidestOnHost = 1, class Kernel>
void for_each_packet(Device device, Grid grid, const Kernel& kernel, int64_t alignment = 0) {
  const int64_t elements = std::gcd(grid.columns, alignment);
  if (device.kind == Device::Kind::Cpu) {
    return detail::with_width_dividing<WidestOnHost>(elements, [&](auto width) {
      detail::visit_on_host(grid, detail::Wide<decltype(width)::value, Kernel>{kernel});
    });
  }
  detail::with_width_dividing<Widest>(detail::takes_tuned_path(device) ? elements : 1, [&](auto width) {
    detail::visit_off_host(device, grid, detail::Wide<decltype(width)::value, Kernel>{kernel});
  });
}

/// Calls kernel.at<W>(i) for runs of W elements that cover `count`.
template <int Widest, class Kernel>
void for_each_packet(Device device, int64_t count, const Kernel& kernel) {
  detail::with_width_dividing<Widest>(detail::takes_tuned_path(device) ? count : 1, [&](auto width) {
    for_each(device, count / width, detail::Runs<decltype(width)::value, Kernel>{kernel});
  });
}

/// Sums kernel.columns<W>(c)(row), a PacketTerms<N, W>, over the rows, and calls finish(c, Sums<N>) for each column.
template <int Widest, class Kernel, class Finish>
void sum_packets(Device device, Grid grid, const Kernel& kernel, const Finish& finish) {
  if (detail::takes_tuned_path(device)) {
    return detail::with_width_dividing<Widest>(grid.columns, [&](auto width) {
      detail::sum_in_blocks(device, grid, detail::Wide<decltype(width)::value, Kernel>{kernel}, finish);
    });
  }
  using Terms = detail::SingleTerms<Kernel>;
  const Tensor sums = detail::sum_rows_plainly(device, grid, Terms{kernel});
  for_each(device, grid.columns, detail::FinishStoredSums<Terms::kTerms, Finish>{sums.data(), grid.columns, finish});
}

}  // namespace dyseg

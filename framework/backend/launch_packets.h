// Launchers for kernels whose time goes into moving memory. Unlike launch.h, this header is not installed.
//
// Such a kernel is still written once. `columns<W>(c)` loads what the W columns from c on need, and returns the
// function of a row. On a GPU's tuned path, W is the first of Widest, Widest / 2, ... that the shape allows. Elsewhere
// it is 1, and the CPU's compiler vectorises the loop over the columns.
//
// 18 channels allow no wide packets, but four such rows as one do. A kernel that declares JoinsRows may get columns
// past the end of its row, which stand for those of the next rows. It reads per-channel values with load_channels().
#pragma once

#include <numeric>

#include <dyseg/framework/launch.h>

// Goes before a short loop that the CPU should vectorise.
#ifdef __CUDACC__
#pragma nv_diag_suppress 1675  // nvcc does not know the pragma below, but hands it on to GCC.
#endif
#ifdef __CUDA_ARCH__
#define DYSEG_ALONG_RUN DYSEG_UNROLLED
#else
#define DYSEG_ALONG_RUN _Pragma("GCC unroll 1")  // Unrolled early, GCC would not vectorise it.
#endif

namespace dyseg {

using detail::by_lane;
using detail::FloatsIn;
using detail::FloatsOut;
using detail::for_each_run;
using detail::load;
using detail::Packet;
using detail::PacketTerms;
using detail::store;
using detail::StoreSums;
using detail::widest;

/// Of a vector with a value for each channel. In joined rows, the columns go on past the last channel.
template <int W, class Read>
DYSEG_HD Packet<W> of_channels(int64_t column, int64_t channels, const Read& read) {
  if (W == 1 || channels % W == 0) return read(std::integral_constant<int, W>(), column);
  return by_lane<W>([&](int lane) {
    return read(std::integral_constant<int, 1>(),
                static_cast<uint32_t>(column + lane) % static_cast<uint32_t>(channels))[0];
  });
}

template <int W, class T>
DYSEG_HD Packet<W> load_channels(const T* vector, int64_t column, int64_t channels) {
  return of_channels<W>(column, channels,
                        [&](auto width, int64_t c) { return load<decltype(width)::value>(vector + c); });
}

namespace detail {

template <int W, class Kernel>
struct Wide {
  static constexpr int kWidth = W, kLanes = W;
  Kernel kernel;
  DYSEG_HD auto columns(int64_t c) const { return kernel.template columns<W>(c); }
};

template <class Kernel>
struct Joined {
  Kernel kernel;
  int64_t rows;
  template <int W>
  DYSEG_HD auto columns(int64_t c) const {
    return [this, of_row = kernel.template columns<W>(c)](int64_t row) { return of_row(row * rows); };
  }
};

template <int W, class Kernel>
struct Span {
  Kernel kernel;
  DYSEG_HD void operator()(int64_t row, Range columns) const { kernel.template span<W>(row, columns); }
};

template <class Kernel>
struct PacketOfSpan {
  Kernel kernel;
  template <int W>
  DYSEG_HD auto columns(int64_t c) const {
    return [this, c](int64_t row) { kernel.template span<W>(row, Range{c, c + W}); };
  }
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

/// Calls launch(grid, the widest form of the kernel, how many rows are joined in each of that grid's).
template <int Widest, class Kernel, class Launch>
void with_widest_form(Grid grid, const Kernel& kernel, int64_t elements, bool may_join, const Launch& launch) {
  if constexpr (requires { typename Kernel::JoinsRows; }) {
    with_width_dividing<Widest>(elements * (may_join ? std::gcd<int64_t>(grid.rows, Widest) : 1), [&](auto width) {
      const int64_t rows = width / std::gcd<int64_t>(elements, width());
      launch(Grid{grid.rows / rows, grid.columns * rows}, Wide<decltype(width)::value, Joined<Kernel>>{{kernel, rows}},
             rows);
    });
  } else {
    with_width_dividing<Widest>(elements,
                                [&](auto width) { launch(grid, Wide<decltype(width)::value, Kernel>{kernel}, 1); });
  }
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
  const bool is_tuned = detail::takes_tuned_path(device);
  detail::with_widest_form<Widest>(
      grid, kernel, is_tuned ? elements : 1, is_tuned,
      [&](Grid joined, const auto& wide, int64_t /*rows*/) { detail::visit_off_host(device, joined, wide); });
}

/// Calls kernel.span<W>(row, columns) as for_each_span() would. The Range is of whole packets.
template <int Widest, class Kernel>
void for_each_span_of_packets(Device device, Grid grid, const Kernel& kernel) {
  if (detail::takes_tuned_path(device) && grid.columns % Widest == 0)
    return detail::visit_off_host(device, grid, detail::Wide<Widest, detail::PacketOfSpan<Kernel>>{{kernel}});
  for_each_span(device, grid, detail::Span<1, Kernel>{kernel});
}

/// Sums kernel.columns<W>(c)(row), a PacketTerms<N, W>, over the rows, and calls finish(c, Sums<N>) for each column.
template <int Widest, class Kernel, class Finish>
void sum_packets(Device device, Grid grid, const Kernel& kernel, const Finish& finish) {
  if (detail::takes_tuned_path(device)) {
    constexpr int64_t kRowsWorthASecondLaunch = 384;  // Joined rows always need one.
    return detail::with_widest_form<Widest>(grid, kernel, grid.columns, grid.rows > kRowsWorthASecondLaunch,
                                            [&](Grid joined, const auto& wide, int64_t rows) {
                                              detail::sum_in_blocks(device, joined, wide, finish, rows);
                                            });
  }
  using Terms = detail::SingleTerms<Kernel>;
  const Tensor sums = detail::sum_rows_plainly(device, grid, Terms{kernel});
  for_each(device, grid.columns, detail::FinishStoredSums<Terms::kTerms, Finish>{sums.data(), grid.columns, finish});
}

}  // namespace dyseg

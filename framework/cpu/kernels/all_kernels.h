#pragma once

#include <dyseg/framework/cpu/kernels/correlate_kernel.h>
#include <dyseg/framework/cpu/kernels/depthwise_kernel.h>
#include <dyseg/framework/cpu/kernels/strip_kernel.h>
#include <dyseg/framework/cpu/kernels/winograd_kernels.h>

namespace dyseg::cpu {
namespace {  // NOLINT(google-build-namespaces)

template <class Lanes, class T>
constexpr MapKernels map_kernels_for() {
  using Tile = WinogradKernels<Lanes>;
  return {finish_block<Lanes, T>,
          depthwise::filter_line<Lanes, T>,
          depthwise::Correlate<Lanes, T>::run,
          Tile::template from_pixels<winograd::Input, T>,
          Tile::template from_pixels<winograd::OutputGradient, T>,
          Tile::template output<T>};
}

template <class Lanes>
constexpr VectorKernels kernels_for() {
  using Tile = WinogradKernels<Lanes>;
  return {StripKernel<typename Lanes::Vector>::run, Tile::weights, Tile::weight_gradient,
          map_kernels_for<Lanes, float>()};
}

}  // namespace
}  // namespace dyseg::cpu

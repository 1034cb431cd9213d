#pragma once

#include <dyseg/framework/cpu/kernels/depthwise_kernel.h>
#include <dyseg/framework/cpu/kernels/strip_kernel.h>
#include <dyseg/framework/cpu/kernels/winograd_kernels.h>

namespace dyseg::cpu {
namespace {  // NOLINT(google-build-namespaces)

template <class Lanes>
constexpr VectorKernels kernels_for() {
  using Tile = WinogradKernels<Lanes>;
  return {StripKernel<typename Lanes::Vector>::run,
          finish_block<Lanes>,
          depthwise::filter_line<Lanes>,
          Tile::template from_pixels<winograd::Input>,
          Tile::template from_pixels<winograd::OutputGradient>,
          Tile::weights,
          Tile::output,
          Tile::weight_gradient};
}

}  // namespace
}  // namespace dyseg::cpu

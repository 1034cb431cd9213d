// Included in front of every file that launches kernels, so that the host's compiler builds their device side.
#pragma once

#include "stand_in.h"

#undef __global__
#undef __shared__
#undef __launch_bounds__
// NOLINTBEGIN(bugprone-reserved-identifier)
#define __global__
#define __shared__ static  // Blocks run one after another.
#define __launch_bounds__(threads)
#define __syncthreads ::stand_in::barrier
#define __shfl_xor_sync ::stand_in::shuffle_xor
// NOLINTEND(bugprone-reserved-identifier)
#define gridDim ::stand_in::position.grid
#define blockDim ::stand_in::position.block
#define blockIdx ::stand_in::position.block_index
#define threadIdx ::stand_in::position.thread_index

#define DYSEG_DEVICE_KERNELS
#define DYSEG_LAUNCH(function, blocks, threads, stream, ...) \
  ::stand_in::launch(function, blocks, threads, stream, __VA_ARGS__)
#define DYSEG_MARK_DEVICE_MEMORY ::stand_in::mark

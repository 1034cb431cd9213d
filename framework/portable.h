// What code needs in order to compile for both the host and a GPU.
#pragma once

#include <cstring>

#ifdef __CUDACC__
#define DYSEG_HD __host__ __device__
#define DYSEG_DEVICE_KERNELS
#else
#define DYSEG_HD
#endif

namespace dyseg {

/// std::bit_cast, for kernels.
template <class To, class From>
DYSEG_HD To bits_as(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}

}  // namespace dyseg

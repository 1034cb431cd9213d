// A few neighbouring elements, held as float32, which a GPU reads or writes with one instruction. Include launch.h
// instead.
#pragma once

#include <dyseg/framework/dtype.h>

// A packet stays in registers only if each of its indices is a constant.
#ifdef __CUDA_ARCH__
#define DYSEG_UNROLLED _Pragma("unroll")
#define DYSEG_ROLLED _Pragma("unroll 1")
#define DYSEG_MAY_ALIAS
#else
#define DYSEG_UNROLLED
#define DYSEG_ROLLED
#define DYSEG_MAY_ALIAS [[gnu::may_alias]]
#endif

namespace dyseg::detail {

template <int W>
struct Packet {
  DYSEG_HD float& operator[](int lane) { return lanes[lane]; }
  DYSEG_HD float operator[](int lane) const { return lanes[lane]; }

  float lanes[W];
};

/// The packet of function(0), function(1), ...
template <int W, class Function>
DYSEG_HD Packet<W> by_lane(const Function& function) {
  Packet<W> packet;
  DYSEG_UNROLLED
  for (int lane = 0; lane < W; ++lane) packet[lane] = function(lane);
  return packet;
}

/// What W columns of one row add to N sums.
template <int N, int W>
struct PacketTerms {
  static constexpr int kCount = N;
  Packet<W> term[N];
};

constexpr size_t kWidestAccess = 16;
/// Wider packets are for the CPU, whose compiler vectorises plain loops best.
constexpr int kWidestOnGpu = kWidestAccess / sizeof(BFloat16);

template <class T, int W>
struct alignas(W * sizeof(T) < kWidestAccess ? W * sizeof(T) : kWidestAccess) DYSEG_MAY_ALIAS InMemory {
  DYSEG_HD T& operator[](int lane) { return lanes[lane]; }
  DYSEG_HD T operator[](int lane) const { return lanes[lane]; }

  T lanes[W];
};

/// Registers have 32 bits, so bfloat16 travels in pairs.
template <class T, int W>
constexpr bool kTravelsInPairs = std::is_same_v<T, BFloat16> && (W > 1);

DYSEG_HD inline uint32_t bf16_pair(float low, float high) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return uint32_t{bits_as<uint16_t>(BFloat16(high))} << 16 | bits_as<uint16_t>(BFloat16(low));
#endif
}

/// `from` lies a multiple of W elements past the start of its tensor.
template <int W, class T>
DYSEG_HD Packet<W> load(const T* from) {
  if constexpr (W == 1) {
    return {{static_cast<float>(*from)}};
  } else if constexpr (W > kWidestOnGpu) {
    return by_lane<W>([&](int lane) { return static_cast<float>(from[lane]); });
  } else if constexpr (kTravelsInPairs<T, W>) {
    const InMemory<uint32_t, W / 2> pairs = *reinterpret_cast<const InMemory<uint32_t, W / 2>*>(from);
    return by_lane<W>([&](int lane) {
      return bits_as<float>(lane % 2 == 0 ? pairs.lanes[lane / 2] << 16 : pairs.lanes[lane / 2] & 0xffff0000U);
    });
  } else {
    const InMemory<T, W> stored = *reinterpret_cast<const InMemory<T, W>*>(from);
    return by_lane<W>([&](int lane) { return static_cast<float>(stored.lanes[lane]); });
  }
}

/// So does `to`.
template <int W, class T>
DYSEG_HD void store(T* to, const Packet<W>& packet) {
  if constexpr (W == 1 || W > kWidestOnGpu) {
    for (int lane = 0; lane < W; ++lane) to[lane] = static_cast<T>(packet[lane]);
  } else if constexpr (kTravelsInPairs<T, W>) {
    InMemory<uint32_t, W / 2> pairs;
    DYSEG_UNROLLED
    for (int i = 0; i < W / 2; ++i) pairs.lanes[i] = bf16_pair(packet[2 * i], packet[2 * i + 1]);
    *reinterpret_cast<InMemory<uint32_t, W / 2>*>(to) = pairs;
  } else {
    InMemory<T, W> stored;
    DYSEG_UNROLLED
    for (int lane = 0; lane < W; ++lane) stored.lanes[lane] = static_cast<T>(packet[lane]);
    *reinterpret_cast<InMemory<T, W>*>(to) = stored;
  }
}

}  // namespace dyseg::detail

// Linear maps along one axis: out[j] = sum over k of weight(j, k) * in[k]. Average pooling, bilinear resizing and sums
// are such maps, and the gradient of one is its transpose. A map has:
//   in, out       the axis's extent before and after
//   sources(j)    the Range of k that out[j] reads
//   readers(k)    the Range of j that read in[k]
//   weight(j, k)
#pragma once

#include <algorithm>
#include <vector>

#include <dyseg/framework/backend/launch_packets.h>
#include <dyseg/framework/op.h>
#include <dyseg/ops/support/row_mixer.h>

namespace dyseg {

// std::min() and its kin return references, for which nvcc copies a kernel's arguments to local memory.
DYSEG_HD inline int64_t at_most(int64_t value, int64_t most) { return value > most ? most : value; }
DYSEG_HD inline int64_t at_least(int64_t value, int64_t least) { return value < least ? least : value; }
DYSEG_HD inline int64_t from_zero_to(int64_t value, int64_t most) { return at_most(at_least(value, 0), most); }

/// The first position below `count` at which `holds`, as it then does at all later ones; else `count`.
template <class Predicate>
DYSEG_HD int64_t first_where(int64_t count, const Predicate& holds) {
  int64_t low = 0;
  while (low < count) {
    const int64_t middle = (low + count) / 2;
    if (holds(middle)) {
      count = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

/// The windows of a pooling op along one axis.
struct SlidingWindows {
  int64_t in, out, kernel, stride, padding;

  DYSEG_HD Range sources(int64_t j) const {
    return {at_least(j * stride - padding, 0), at_most(j * stride - padding + kernel, in)};
  }
  DYSEG_HD Range readers(int64_t k) const {
    return {k + padding < kernel ? 0 : (k + padding - kernel) / stride + 1, at_most((k + padding) / stride + 1, out)};
  }
};

/// Bilinear resizing along one axis. Output j samples at (step * j + offset) / unit, in exact integers.
struct LinearTaps {
  int64_t in, out, step, offset, unit;

  static LinearTaps between(int64_t in, int64_t out, bool align_corners) {
    if (align_corners) return {in, out, in - 1, 0, at_least(out - 1, 1)};
    return {in, out, 2 * in, in - out, 2 * out};
  }
  /// The same map between parts of the two axes.
  LinearTaps part(int64_t in_first, int64_t in_count, int64_t out_first, int64_t out_count) const {
    return {in_count, out_count, step, offset + step * out_first - unit * in_first, unit};
  }

  DYSEG_HD int64_t position(int64_t j) const { return from_zero_to(step * j + offset, (in - 1) * unit); }
  DYSEG_HD Range sources(int64_t j) const { return {position(j) / unit, (position(j) + unit - 1) / unit + 1}; }
  DYSEG_HD Range readers(int64_t k) const {
    const int64_t below = (k - 1) * unit - offset;
    const int64_t above = (k + 1) * unit - offset;
    return {k == 0 || below < 0 ? 0 : at_most(below / step + 1, out),
            k == in - 1 ? out : from_zero_to((above + step - 1) / step, out)};
  }
  DYSEG_HD float weight(int64_t j, int64_t k) const {
    const int64_t distance = position(j) - k * unit;
    return static_cast<float>(unit - (distance < 0 ? -distance : distance)) / static_cast<float>(unit);
  }
};

template <class Map>
struct Transposed {
  explicit Transposed(const Map& original) : map(original), in(original.out), out(original.in) {}
  DYSEG_HD Range sources(int64_t k) const { return map.readers(k); }
  DYSEG_HD float weight(int64_t k, int64_t j) const { return map.weight(j, k); }

  Map map;
  int64_t in, out;
};

template <class Map>
struct AlongAxis {
  Map map;
  const float* in;
  int64_t inner;
  DYSEG_HD Range sources(int64_t row) const { return map.sources(row % map.out); }
  DYSEG_HD WeightedRow source(int64_t row, int64_t k) const {
    return {in + (row / map.out * map.in + k) * inner, map.weight(row % map.out, k)};
  }
};

/// The same for either floating type, with an optional addend.
template <class Map>
struct MapPackets {
  Map map;
  FloatsIn in, addend;
  FloatsOut out;
  int64_t inner;
  template <int W>
  DYSEG_HD auto columns(int64_t c) const {
    return [this, c](int64_t row) {
      const int64_t outer = row / map.out;
      const int64_t j = row - outer * map.out;
      const Range sources = map.sources(j);
      Packet<W> sum = addend.at<W>(row * inner + c);
      for (int64_t k = sources.begin; k < sources.end; ++k) {
        const Packet<W> values = in.at<W>((outer * map.in + k) * inner + c);
        const float weight = map.weight(j, k);
        sum = by_lane<W>([&](int lane) { return sum[lane] + weight * values[lane]; });
      }
      out.put(row * inner + c, sum);
    };
  }
};

template <class Map>
void map_rows_on_host(Grid grid, const Map& map, const RowMixer& mixer) {
  parallel_for(grid.rows, grid.columns, [&](int64_t begin, int64_t end) {
    std::vector<RowMixer::Source> sources;
    for (int64_t row = begin; row < end; ++row) {
      const Range along = map.sources(row % map.out);
      sources.clear();
      for (int64_t k = along.begin; k < along.end; ++k)
        sources.push_back({row / map.out * map.in + k, map.weight(row % map.out, k)});
      mixer(row, sources);
    }
  });
}

/// The result is of type `dtype`. So is an `addend`, whose memory it takes if nothing else reads that.
template <class Map>
Tensor map_axis(const Tensor& x, int axis, const Map& map, DType dtype = DType::Float32, const Tensor& addend = {}) {
  Tensor y = addend.defined() ? overwrite_or_allocate(addend) : empty(x.shape().with(axis, map.out), x.device(), dtype);
  const int64_t inner = x.shape().stride(axis);
  const Grid grid{y.count() / inner, inner};
  if (x.dtype() == DType::Float32 && dtype == DType::Float32 && !addend.defined() &&
      !detail::takes_tuned_path(x.device())) {
    mix_rows(x.device(), grid, AlongAxis<Map>{map, x.data(), inner}, y.mutable_data());
  } else if (x.device() == Device::cpu() && !addend.defined()) {
    map_rows_on_host(grid, map, RowMixer(x, y, inner));
  } else {
    for_each_packet<widest<BFloat16>()>(x.device(), grid,
                                        MapPackets<Map>{map, FloatsIn(x), FloatsIn(addend), FloatsOut(y), inner});
  }
  return y;
}

constexpr size_t kMostMapsInALaunch = 3;

/// Their rows follow one another.
template <class Map>
struct SeveralMaps {
  MapPackets<Map> maps[kMostMapsInALaunch];
  int64_t ends[kMostMapsInALaunch];
  template <int W>
  DYSEG_HD auto columns(int64_t c) const {
    return [this, c](int64_t row) {
      if (row < ends[0]) return maps[0].template columns<W>(c)(row);
      if (row < ends[1]) return maps[1].template columns<W>(c)(row - ends[0]);
      maps[2].template columns<W>(c)(row - ends[1]);
    };
  }
};

/// map_axis() on each of up to three tensors that agree within the axis. The tuned path takes one launch for all.
template <class Map>
std::vector<Tensor> map_axes(const std::vector<Tensor>& in, int axis, const std::vector<Map>& maps,
                             DType dtype = DType::Float32) {
  const Device device = in[0].device();
  const bool together = detail::takes_tuned_path(device);
  std::vector<Tensor> out(in.size());
  for (size_t k = 0; k < in.size(); ++k)
    out[k] =
        together ? empty(in[k].shape().with(axis, maps[k].out), device, dtype) : map_axis(in[k], axis, maps[k], dtype);
  if (!together) return out;
  const int64_t inner = in[0].shape().stride(axis);
  const auto one = [&](size_t k) {
    k = std::min(k, in.size() - 1);
    return MapPackets<Map>{maps[k], FloatsIn(in[k]), FloatsIn(Tensor()), FloatsOut(out[k]), inner};
  };
  SeveralMaps<Map> kernel{{one(0), one(1), one(2)}, {}};
  int64_t rows = 0;
  for (size_t k = 0; k < kMostMapsInALaunch; ++k) kernel.ends[k] = rows += k < out.size() ? out[k].count() / inner : 0;
  for_each_packet<widest<BFloat16>()>(device, {rows, inner}, kernel);
  return out;
}

/// Maps both axes of the plane. The pass down the columns has the long inner loop, so it gets the larger tensor.
template <class Map>
Tensor map_plane(const Tensor& x, const Map& vertical, const Map& horizontal, const Tensor& addend = {}) {
  if (vertical.out < vertical.in) return map_axis(map_axis(x, 2, vertical), 3, horizontal, x.dtype(), addend);
  return map_axis(map_axis(x, 3, horizontal), 2, vertical, x.dtype(), addend);
}

/// Records map_plane as `op`, with the transposed maps as its gradient.
template <class Map>
Tensor record_plane_map(const Op& op, const Tensor& x, const Map& vertical, const Map& horizontal) {
  return op.record(map_plane(x, vertical, horizontal), [vertical, horizontal](const Tensor& dy, Grads& grads) {
    if (!grads.needs(0)) return;
    const Tensor others = detail::takes_tuned_path(dy.device()) ? grads.take(0) : Tensor();
    grads.add(0, map_plane(dy, Transposed(vertical), Transposed(horizontal), others));
  });
}

}  // namespace dyseg

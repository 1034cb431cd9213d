#include <algorithm>
#include <numeric>

#include <dyseg/framework/launch.h>
#include <dyseg/ops/support/strided_copy.h>

namespace dyseg {
namespace {

/// Its steps are in bytes, or in the kernel's units.
struct Axis {
  int64_t extent, from, to;
};

template <int Bytes>
struct alignas(Bytes) DYSEG_MAY_ALIAS Unit {
  unsigned char bytes[Bytes];
};

template <int Bytes>
struct CopyBlock {
  const Unit<Bytes>* from;
  Unit<Bytes>* to;
  Axis inner, second, third, outer;
  DYSEG_HD void operator()(int64_t row, int64_t i) const {
    const int64_t j = row % second.extent;
    const int64_t k = row / second.extent % third.extent;
    const int64_t n = row / second.extent / third.extent;
    to[n * outer.to + k * third.to + j * second.to + i * inner.to] =
        from[n * outer.from + k * third.from + j * second.from + i * inner.from];
  }
};

/// The innermost first, with neighbours joined where both tensors allow. The first is a run of bytes.
std::vector<Axis> joined_axes(const Shape& block, const Strided& from, const Strided& to, int64_t element) {
  std::vector<Axis> axes;
  for (int axis = 0; axis < block.rank(); ++axis) {
    if (block[axis] > 1) axes.push_back({block[axis], from.strides[axis] * element, to.strides[axis] * element});
  }
  std::ranges::sort(axes, {}, &Axis::to);
  std::vector<Axis> joined{{element, 1, 1}};
  for (const Axis& axis : axes) {
    Axis& last = joined.back();
    if (axis.from == last.from * last.extent && axis.to == last.to * last.extent) {
      last.extent *= axis.extent;
    } else {
      joined.push_back(axis);
    }
  }
  return joined;
}

template <int Bytes>
void copy_in_units(Device device, const char* from, char* to, std::vector<Axis> axes) {
  axes[0].extent /= Bytes;
  for (size_t i = 1; i < axes.size(); ++i) axes[i] = {axes[i].extent, axes[i].from / Bytes, axes[i].to / Bytes};
  if (axes[0].extent == 1) axes.erase(axes.begin());
  axes.resize(Shape::kMaxRank, {1, 0, 0});
  for_each(device, {axes[1].extent * axes[2].extent * axes[3].extent, axes[0].extent},
           CopyBlock<Bytes>{reinterpret_cast<const Unit<Bytes>*>(from), reinterpret_cast<Unit<Bytes>*>(to), axes[0],
                            axes[1], axes[2], axes[3]});
}

}  // namespace

Strided Strided::within(const Tensor& tensor, int axis, int64_t position) {
  Strided strided{tensor, 0, {}};
  for (int each = 0; each < tensor.rank(); ++each) strided.strides[each] = tensor.shape().stride(each);
  strided.offset = position * strided.strides[axis];
  return strided;
}

Strided Strided::row_major(const Tensor& tensor, const Shape& shape) {
  Strided strided{tensor, 0, {}};
  for (int axis = 0; axis < shape.rank(); ++axis)
    strided.strides[axis] = std::accumulate(shape.begin() + axis + 1, shape.end(), int64_t{1}, std::multiplies());
  return strided;
}

void copy_block(const Shape& block, const Strided& from, const Strided& to) {
  DYSEG_CHECK(from.tensor.dtype() == to.tensor.dtype(), "cannot copy {} into {}", name_of(from.tensor.dtype()),
              name_of(to.tensor.dtype()));
  if (block.count() == 0) return;
  const auto element = static_cast<int64_t>(size_of(to.tensor.dtype()));
  const std::vector<Axis> axes = joined_axes(block, from, to, element);
  int64_t unit = std::gcd(std::gcd(axes[0].extent, int64_t{16}), std::gcd(from.offset, to.offset) * element);
  for (size_t i = 1; i < axes.size(); ++i) unit = std::gcd(unit, std::gcd(axes[i].from, axes[i].to));
  const auto copy = unit == 16  ? copy_in_units<16>
                    : unit == 8 ? copy_in_units<8>
                    : unit == 4 ? copy_in_units<4>
                    : unit == 2 ? copy_in_units<2>
                                : copy_in_units<1>;
  copy(to.tensor.device(), static_cast<const char*>(from.tensor.raw()) + from.offset * element,
       static_cast<char*>(to.tensor.mutable_raw()) + to.offset * element, axes);
}

}  // namespace dyseg

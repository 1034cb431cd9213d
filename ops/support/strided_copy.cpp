#include <algorithm>
#include <numeric>
#include <utility>

#include <dyseg/framework/backend/launch_packets.h>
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

/// For the count of wide accesses: enough elements of any type, or too few.
template <int Bytes>
constexpr int kLanesIn = Bytes == detail::kWidestAccess ? Bytes : 1;

template <int Bytes>
struct CopyBlock {
  static constexpr int kLanes = kLanesIn<Bytes>;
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

constexpr size_t kPartsInALaunch = 6;

/// Each row of the whole holds a row of each part. Positions are in units.
struct PartOfRow {
  void* values;
  int64_t first, count;
};

template <int Bytes>
struct CopyParts {
  static constexpr int kWidth = 1, kLanes = kLanesIn<Bytes>;
  PartOfRow parts[kPartsInALaunch];
  Unit<Bytes>* whole;
  int64_t pitch;
  bool towards_whole;
  DYSEG_HD auto columns(int64_t c) const {
    c += parts[0].first;
    PartOfRow own{};
    DYSEG_UNROLLED
    for (const PartOfRow& part : parts) own = c >= part.first && c < part.first + part.count ? part : own;
    return [this, c, own](int64_t row) {
      if (own.values == nullptr) return;
      Unit<Bytes>* const in_part = static_cast<Unit<Bytes>*>(own.values) + row * own.count + c - own.first;
      Unit<Bytes>* const in_whole = whole + row * pitch + c;
      *(towards_whole ? in_whole : in_part) = *(towards_whole ? in_part : in_whole);
    };
  }
};

/// Calls body(bytes) with the largest unit that divides `size`, as a std::integral_constant.
template <class Body>
void with_unit_dividing(int64_t size, const Body& body) {
  detail::with_width_dividing<detail::kWidestAccess>(size, body);
}

void* address_of(const Tensor& x, bool is_written) { return is_written ? x.mutable_raw() : const_cast<void*>(x.raw()); }

/// `parts` are in bytes.
void launch_parts(bool towards_whole, const Tensor& whole, int64_t pitch, const std::vector<PartOfRow>& parts) {
  int64_t common = pitch;
  for (const PartOfRow& part : parts) common = std::gcd(common, std::gcd(part.first, part.count));
  with_unit_dividing(common, [&](auto unit) {
    constexpr int kBytes = decltype(unit)::value;
    CopyParts<kBytes> kernel{
        {}, static_cast<Unit<kBytes>*>(address_of(whole, towards_whole)), pitch / kBytes, towards_whole};
    for (size_t i = 0; i < parts.size(); ++i)
      kernel.parts[i] = {parts[i].values, parts[i].first / kBytes, parts[i].count / kBytes};
    const int64_t covered = parts.back().first + parts.back().count - parts.front().first;
    detail::visit_off_host(whole.device(), {static_cast<int64_t>(whole.bytes()) / pitch, covered / kBytes}, kernel);
  });
}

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
  int64_t unit = std::gcd(axes[0].extent, std::gcd(from.offset, to.offset) * element);
  for (size_t i = 1; i < axes.size(); ++i) unit = std::gcd(unit, std::gcd(axes[i].from, axes[i].to));
  with_unit_dividing(unit, [&](auto bytes) {
    copy_in_units<decltype(bytes)::value>(to.tensor.device(),
                                          static_cast<const char*>(from.tensor.raw()) + from.offset * element,
                                          static_cast<char*>(to.tensor.mutable_raw()) + to.offset * element, axes);
  });
}

void copy_parts(Towards towards, const Tensor& whole, int axis, const std::vector<Tensor>& parts,
                const std::vector<int64_t>& starts) {
  const bool towards_whole = towards == Towards::Whole;
  const auto step = static_cast<int64_t>(whole.shape().stride(axis) * size_of(whole.dtype()));
  std::vector<PartOfRow> waiting;
  for (size_t i = 0; i < parts.size(); ++i) {
    const Tensor& part = parts[i];
    if (part.defined() && part.dtype() == whole.dtype() && detail::takes_tuned_path(whole.device())) {
      waiting.push_back({address_of(part, !towards_whole), starts[i] * step, part.size(axis) * step});
    } else if (part.defined()) {
      const Strided own = Strided::within(part);
      const Strided in_whole = Strided::within(whole, axis, starts[i]);
      copy_block(part.shape(), towards_whole ? own : in_whole, towards_whole ? in_whole : own);
    }
    if (waiting.size() == kPartsInALaunch || (i + 1 == parts.size() && !waiting.empty()))
      launch_parts(towards_whole, whole, whole.size(axis) * step, std::exchange(waiting, {}));
  }
}

}  // namespace dyseg

#include <dyseg/framework/error.h>
#include <dyseg/framework/shape.h>

namespace dyseg {

Shape::Shape(std::span<const int64_t> extents) {
  DYSEG_CHECK(extents.size() <= kMaxRank, "a tensor has at most {} axes, not {}", kMaxRank, extents.size());
  constexpr int64_t kMostElements = int64_t{1} << 56;  // Leaves room for a count of bytes.
  int64_t elements = 1;
  for (const int64_t extent : extents) {
    DYSEG_CHECK(extent >= 0 && extent <= kMostElements / elements, "extent {} of axis {} is negative or too large",
                extent, rank_);
    elements *= extent == 0 ? 1 : extent;
    extents_[rank_++] = extent;
  }
}

int64_t Shape::operator[](int axis) const {
  DYSEG_CHECK(axis >= 0 && axis < rank_, "shape {} has no axis {}", *this, axis);
  return extents_[axis];
}

int64_t Shape::count() const {
  int64_t elements = 1;
  for (const int64_t extent : *this) elements *= extent;
  return elements;
}

Shape Shape::with(int axis, int64_t extent) const {
  DYSEG_CHECK(axis >= 0 && axis < rank_, "shape {} has no axis {}", *this, axis);
  auto extents = extents_;
  extents[axis] = extent;
  return Shape(std::span(extents.data(), rank_));
}

int64_t Shape::stride(int axis) const {
  DYSEG_CHECK(axis >= 0 && axis < rank_, "shape {} has no axis {}", *this, axis);
  if (rank_ == 4 && axis == 1) return 1;
  int64_t elements = rank_ == 4 && axis > 1 ? extents_[1] : 1;
  for (int inner = axis + 1; inner < rank_; ++inner) elements *= extents_[inner];
  return elements;
}

std::string Shape::to_string() const {
  std::string text = "[";
  for (int axis = 0; axis < rank_; ++axis) text += fmt::format("{}{}", axis == 0 ? "" : ", ", extents_[axis]);
  return text + "]";
}

}  // namespace dyseg

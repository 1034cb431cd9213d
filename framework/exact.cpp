#include <algorithm>

#include <dyseg/framework/exact.h>

namespace dyseg::exact {

size_t Array::offset(const Index& index) const {
  int64_t flat = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int64_t extent = shape.begin()[axis];
    flat = flat * extent + (extent == 1 ? 0 : index[slot(axis)]);
  }
  return flat;
}

double Array::at(Index index, int axis, int64_t position) const {
  index[slot(axis)] = position;
  return at(index);
}

void visit(const Shape& shape, const std::function<void(const Index&)>& visitor) {
  Index extents{1, 1, 1, 1};
  std::ranges::copy_backward(shape, extents.end());
  Index index{};
  for (int64_t left = shape.count(); left > 0; --left) {
    visitor(index);
    for (int slot = 3; slot >= 0 && ++index[slot] == extents[slot]; --slot) index[slot] = 0;
  }
}

Array generate(const Shape& shape, const std::function<double(const Index&)>& element) {
  Array result(shape);
  auto next = result.values.begin();
  visit(shape, [&](const Index& i) { *next++ = element(i); });
  return result;
}

Array map(const Array& x, const std::function<double(double)>& function) {
  Array result(x.shape);
  std::ranges::transform(x.values, result.values.begin(), function);
  return result;
}

Array zip(const Array& a, const Array& b, const std::function<double(double, double)>& function) {
  const bool a_is_longer = a.shape.rank() >= b.shape.rank();
  Shape shape = a_is_longer ? a.shape : b.shape;
  const Shape& shorter = a_is_longer ? b.shape : a.shape;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    const int own = shape.rank() - shorter.rank() + axis;
    shape = shape.with(own, std::max(shape[own], shorter[axis]));
  }
  return generate(shape, [&](const Index& i) { return function(a.at(i), b.at(i)); });
}

Array scalar(double value) {
  Array result{Shape()};
  result.values = {value};
  return result;
}

}  // namespace dyseg::exact

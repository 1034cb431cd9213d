#include <dyseg/data/planes/field.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {

std::vector<Box> tiles_of(const Box& whole, Size2 most) {
  const Size2 count((whole.height + most.height - 1) / most.height, (whole.width + most.width - 1) / most.width);
  const auto corner = [&](int64_t i, int64_t j) {
    return Size2(whole.top + whole.height * i / count.height, whole.left + whole.width * j / count.width);
  };
  std::vector<Box> tiles;
  for (int64_t i = 0; i < count.height; ++i) {
    for (int64_t j = 0; j < count.width; ++j) tiles.push_back(Box::between(corner(i, j), corner(i + 1, j + 1)));
  }
  return tiles;
}

Tensor cut(const Tensor& x, const Box& held, const Box& wanted) {
  return held == wanted ? x : crop(x, wanted.relative_to(held).corner(), wanted.size());
}

Field resized(const Field& field, Size2 size, bool align_corners) {
  if (size == field.size) return field;
  const auto read = [=](const Box& box) {
    // Shrinking reads far more than it gives, so that goes in strips.
    const int64_t most = std::max<int64_t>(5 * box.size().area(), 1 << 16);
    const int64_t strips = resize_source(field.size, {box, size}, align_corners).size().area() / most + 1;
    std::vector<Tensor> parts;
    for (const Box& strip : tiles_of(box, {(box.height + strips - 1) / strips, box.width})) {
      const Box source = resize_source(field.size, {strip, size}, align_corners);
      parts.push_back(resize_part(field.read(source), {source, field.size}, {strip, size}, align_corners));
    }
    return parts.size() == 1 ? parts[0] : concat(parts, 2);
  };
  return {size, read};
}

Field flipped(const Field& field, int axis) {
  const auto read = [=](Box box) {
    if (axis == 2) {
      box.top = field.size.height - box.bottom();
    } else {
      box.left = field.size.width - box.right();
    }
    return flip(field.read(box), axis);
  };
  return {field.size, read};
}

Field padded(const Field& field, Size2 size, const std::vector<float>& values) {
  const auto read = [=](const Box& box) {
    const Box inside = box & Box::of(field.size);
    // A box that is all padding still needs the channels and the device. The last pixel is the nearest to read.
    Tensor content = field.read(inside.empty() ? Box{std::min(box.top, field.size.height - 1), 0, 1, 1} : inside);
    if (inside == box) return content;
    const Tensor filler = from_vector({1, std::ssize(values), 1, 1}, values).to(content.device());
    const Tensor canvas = zeros({1, content.size(1), box.height, box.width}, content.device());
    if (!inside.empty()) add_patch(canvas, content - filler, 0);
    return canvas + filler;
  };
  return {size, read};
}

Field mapped(const Field& field, const std::function<Tensor(const Tensor&)>& change) {
  return {field.size, [=](const Box& box) { return change(field.read(box)); }};
}

Field mean_of(const std::vector<Field>& fields) {
  if (fields.size() == 1) return fields[0];
  const auto read = [=](const Box& box) {
    Tensor total = fields[0].read(box);
    for (size_t i = 1; i < fields.size(); ++i) total = total + fields[i].read(box);
    return total / static_cast<float>(fields.size());
  };
  return {fields.at(0).size, read};
}

}  // namespace dyseg

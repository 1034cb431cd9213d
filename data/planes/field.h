#pragma once

#include <functional>
#include <vector>

#include <dyseg/framework/box.h>
#include <dyseg/framework/tensor.h>

namespace dyseg {

/// A plane [1, C, H, W] that is never held: any box of it is computed when it is read.
struct Field {
  Size2 size;
  std::function<Tensor(const Box&)> read;
};

/// Bilinear.
Field resized(const Field& field, Size2 size, bool align_corners = false);
/// Along axis 2 or 3.
Field flipped(const Field& field, int axis);
/// At the bottom and right, with one value or one for each channel.
Field padded(const Field& field, Size2 size, const std::vector<float>& values);
/// Pixel by pixel.
Field mapped(const Field& field, const std::function<Tensor(const Tensor&)>& change);
/// Of fields of one size.
Field mean_of(const std::vector<Field>& fields);

/// `whole` in nearly equal boxes of at most `most`, row by row.
std::vector<Box> tiles_of(const Box& whole, Size2 most);
/// The box `wanted` of x, which covers `held`.
Tensor cut(const Tensor& x, const Box& held, const Box& wanted);

}  // namespace dyseg

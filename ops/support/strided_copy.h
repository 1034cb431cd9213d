// Two kernels move the elements for every op that only rearranges them.
#pragma once

#include <array>
#include <vector>

#include <dyseg/framework/tensor.h>

namespace dyseg {

/// Where the elements of a block lie in a tensor's memory.
struct Strided {
  /// The block whose first element is at `position` along `axis`.
  static Strided within(const Tensor& tensor, int axis = 0, int64_t position = 0);
  /// All of the tensor's memory, read as row-major of `shape`.
  static Strided row_major(const Tensor& tensor, const Shape& shape);

  Tensor tensor;
  int64_t offset;
  std::array<int64_t, Shape::kMaxRank> strides;  ///< For the block's axes.
};

/// The tensors are of one type.
void copy_block(const Shape& block, const Strided& from, const Strided& to);

enum class Towards { Whole, Parts };
/// Between `whole` and its parts, of which the i-th lies from starts[i] on along `axis`. Undefined ones are left out.
/// A GPU's tuned path takes several in one launch.
void copy_parts(Towards towards, const Tensor& whole, int axis, const std::vector<Tensor>& parts,
                const std::vector<int64_t>& starts);

}  // namespace dyseg

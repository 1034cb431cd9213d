// The launchers whose results depend on the order of the elements. Neither records a graph.
#pragma once

#include <dyseg/framework/tensor.h>

namespace dyseg {

struct SortedRows {
  Tensor values;
  Tensor origins;  ///< int32: the column that each value came from.
};

/// Sorts each row of a float [rows, columns], least first. Equal values keep their order on every device.
SortedRows sort_rows(const Tensor& x);

/// The running totals along each row of an int32 [rows, columns].
Tensor scan_rows(const Tensor& x);

}  // namespace dyseg

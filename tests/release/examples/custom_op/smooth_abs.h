#pragma once

#include <dyseg/framework/tensor.h>

/// sqrt(x^2 + width^2)
dyseg::Tensor smooth_abs(const dyseg::Tensor& x, float width);

#pragma once

#include <dyseg/framework/backend/kernel_math.h>

namespace dyseg {

/// GELU, and its gradient.
struct GeluRule {
  DYSEG_HD static float bell(float x) { return exp_nonpositive(-0.5F * x * x); }
  /// The share of a standard normal distribution below x, to 1e-7 (Abramowitz and Stegun, 7.1.26). Unlike erfcf(), it
  /// vectorises.
  DYSEG_HD static float below(float x) {
    const float t = 1 / (1 + 0.23164189F * fabsf(x));
    const float tail =
        bell(x) * t * (0.127414796F + t * (-0.142248368F + t * (0.71070687F + t * (-0.72657601F + t * 0.53070271F))));
    return x < 0 ? tail : 1 - tail;
  }
  DYSEG_HD float operator()(float x) const { return x * below(x); }
  DYSEG_HD float operator()(float x, float dy) const { return dy * (below(x) + x * 0.39894228F * bell(x)); }
};

}  // namespace dyseg

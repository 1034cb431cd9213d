#include <dyseg/ops/elementwise.h>
#include <dyseg/ops/ops.h>

namespace dyseg {
namespace {

struct Holds {
  Comparison comparison;
  template <class T>
  DYSEG_HD uint8_t operator()(T a, T b) const {
    switch (comparison) {
      case Comparison::Less:
        return a < b;
      case Comparison::LessEqual:
        return a <= b;
      case Comparison::Equal:
        return a == b;
      case Comparison::NotEqual:
        return a != b;
      case Comparison::GreaterEqual:
        return a >= b;
      case Comparison::Greater:
        return a > b;
    }
    return 0;
  }
};

}  // namespace

Tensor compare(const Tensor& a, Comparison comparison, const Tensor& b) {
  const Op op("compare", {a, b}, {{"comparison", static_cast<int>(comparison)}});
  const Holds holds{comparison};
  return op.record(a.dtype() == DType::Int32 ? elementwise<int32_t>(holds, a, b) : elementwise<float>(holds, a, b));
}

// In float, so that integers compare rightly with a fraction.
Tensor compare(const Tensor& a, Comparison comparison, float number) {
  return compare(cast(a, DType::Float32), comparison, full({}, number, a.device()));
}

}  // namespace dyseg

#include <dyseg/framework/epilogue.h>
#include <dyseg/framework/launch.h>

namespace dyseg {
namespace {

struct InPlace {
  EpilogueKernel finish;
  float* y;
  DYSEG_HD void operator()(int64_t p, int64_t c) const {
    y[p * finish.channels + c] = finish(y[p * finish.channels + c], p, c);
  }
};

}  // namespace

void Epilogue::apply(const Tensor& y) const {
  if (!empty()) for_each(y.device(), pixels_and_channels(y), InPlace{{*this, y.size(1)}, y.mutable_data()});
}

}  // namespace dyseg

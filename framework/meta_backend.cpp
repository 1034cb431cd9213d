// The device that has shapes and no values.
#include <dyseg/framework/backend.h>

namespace dyseg {
namespace {

/// Addresses that no process can map, so that a stray read faults.
class ImaginaryMemory : public RawMemory {
 public:
  void* acquire(size_t bytes) override {
    return reinterpret_cast<void*>(std::exchange(next_, next_ + bytes));  // NOLINT(performance-no-int-to-ptr)
  }
  void release(void* /*segment*/, size_t /*bytes*/) override {}

 private:
  uintptr_t next_ = uintptr_t{1} << 60;
};

class MetaBackend : public Backend {
 public:
  std::string describe() const override { return "shapes only"; }
  CachingAllocator& allocator() override { return allocator_; }

  void copy(void*, const void*, size_t, Transfer transfer) override {
    DYSEG_CHECK(transfer != Transfer::ToHost, "a tensor on the meta device has no values to read");
  }
  void convolve(const Convolution&, Convolution::Pass, const Tensor&, const Tensor&, const Tensor&,
                const Epilogue&) override {}
  void batch_norm_forward(const BatchNormTraining&, const Tensor&, const RunningStatistics&, const Tensor&) override {}
  void batch_norm_backward(const BatchNormTraining&, const Tensor&, const Tensor&, const Tensor&,
                           const Tensor&) override {}
  void relu_forward(const Tensor&, const Tensor&) override {}
  void relu_backward(const Tensor&, const Tensor&, const Tensor&) override {}
  void gemm(const Matrix&, const Matrix&, const Matrix&) override {}

 private:
  CachingAllocator allocator_{"meta", std::make_unique<ImaginaryMemory>()};
};

}  // namespace

std::unique_ptr<Backend> make_meta_backend() { return std::make_unique<MetaBackend>(); }

}  // namespace dyseg

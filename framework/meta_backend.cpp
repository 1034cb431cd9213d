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

thread_local const Backend* imitated = nullptr;

class MetaBackend : public Backend {
 public:
  std::string describe() const override { return "shapes only"; }
  CachingAllocator& allocator() override { return allocator_; }

  void copy(void*, const void*, size_t, Transfer transfer) override {
    DYSEG_CHECK(transfer != Transfer::ToHost, "a tensor on the meta device has no values to read");
  }
  void configure(const ComputeOptions&) override {}
  ComputeOptions options() const override {
    return imitated == nullptr ? ComputeOptions{.fused_norm = true} : imitated->options();
  }

  void convolve(const Convolution& convolution, Convolution::Pass pass, const Tensor&, const Tensor&, const Tensor&,
                const Epilogue&) override {
    allocator_.free(allocator_.allocate(workspace_bytes(convolution, pass)));
  }
  bool skips_extra_channels(const Convolution& convolution) const override {
    return imitated != nullptr && imitated->skips_extra_channels(convolution);
  }
  size_t workspace_bytes(const Convolution& convolution, Convolution::Pass pass) const override {
    return imitated == nullptr ? 0 : imitated->workspace_bytes(convolution, pass);
  }
  void sum_over_ranks(float*, int64_t, bool) override {}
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

void imitate_on_meta(const Backend* target) { imitated = target; }

std::unique_ptr<Backend> make_meta_backend() { return std::make_unique<MetaBackend>(); }

}  // namespace dyseg

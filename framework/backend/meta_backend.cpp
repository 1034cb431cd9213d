// The device that has shapes and no values.
#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/backend/launch_counter.h>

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

  void copy(void*, const void*, size_t bytes, Transfer transfer) override {
    DYSEG_CHECK(transfer != Transfer::ToHost,
                "a tensor on the meta device has no values to read. Plans run models and losses there, so those must "
                "not read values.");
    LaunchCounter::note_copy(bytes, transfer == Transfer::WithinDevice);
  }
  void configure(const ComputeOptions& options) override { options_ = options; }
  ComputeOptions options() const override { return imitated == nullptr ? options_ : imitated->options(); }
  DType convolution_type() const override {
    return imitated == nullptr ? Backend::convolution_type() : imitated->convolution_type();
  }
  DType weight_type() const override { return imitated == nullptr ? convolution_type() : imitated->weight_type(); }

  void convolve(const Convolution& convolution, Convolution::Pass pass, const Tensor& x, const Tensor&, const Tensor& y,
                const Epilogue& epilogue) override {
    allocator_.free(allocator_.allocate(workspace_bytes(convolution, pass)));
    const Tensor& result = pass == Convolution::Pass::Forward ? y : x;
    const Fusion fusion = options().path == GpuPath::Plain ? Fusion() : epilogue.fusion_into(result);
    if (auto* observer = Observer::find<ConvolutionObserver>())
      observer->on_convolution(convolution, pass, x.dtype(), fusion);
    LaunchCounter::note_product();
    if (fusion == Fusion()) epilogue.apply(result);
  }
  bool skips_extra_channels(const Convolution& convolution) const override {
    return imitated != nullptr && imitated->skips_extra_channels(convolution);
  }
  bool applies_curves(const Convolution& convolution) const override {
    return imitated != nullptr && imitated->applies_curves(convolution);
  }
  bool attend(const Attention& attention) override {
    if (fuses_attention()) return attention.y.dtype() == DType::Float32;
    if (!attention.suits_cudnn(options())) return false;
    if (imitated == nullptr) {
      LaunchCounter::note_product();
      return true;
    }
    // A plan must hold whether or not the card has an engine.
    const size_t sums = attention.is_backward() ? attention.y.count() * sizeof(float) : 0;
    allocator_.free(allocator_.allocate(attention.most_workspace_bytes() + sums));
    return false;
  }
  bool fuses_attention() const override { return imitated != nullptr && imitated->fuses_attention(); }
  size_t workspace_bytes(const Convolution& convolution, Convolution::Pass pass) const override {
    return imitated == nullptr ? 0 : imitated->workspace_bytes(convolution, pass);
  }
  void sum_over_ranks(float*, int64_t, bool) override {}
  void batch_norm_forward(const BatchNormTraining& norm, const Tensor&, const RunningStatistics&,
                          const Tensor& y) override {
    LaunchCounter::note_library_call("cuDNN's batch norm", {norm.x, norm.x, y});
  }
  void batch_norm_backward(const BatchNormTraining& norm, const Tensor& dy, const Tensor& dx, const Tensor&,
                           const Tensor&) override {
    LaunchCounter::note_library_call("cuDNN's batch norm", {norm.x, dy, norm.x, dy, dx});
  }
  void relu_forward(const Tensor& x, const Tensor& y) override {
    LaunchCounter::note_library_call("cuDNN's ReLU", {x, y});
  }
  void relu_backward(const Tensor& y, const Tensor& dy, const Tensor& dx) override {
    LaunchCounter::note_library_call("cuDNN's ReLU", {y, dy, dx});
  }
  void gemm(const Matrix&, const Matrix&, const Matrix&) override { LaunchCounter::note_product(); }

 private:
  ComputeOptions options_{.fused_norm = true};
  CachingAllocator allocator_{"meta", std::make_unique<ImaginaryMemory>()};
};

}  // namespace

void imitate_on_meta(const Backend* target) { imitated = target == &backend(Device::meta()) ? nullptr : target; }

bool imitates_on_meta() { return imitated != nullptr; }

std::unique_ptr<Backend> make_meta_backend() { return std::make_unique<MetaBackend>(); }

}  // namespace dyseg

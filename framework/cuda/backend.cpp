// Starting a GPU, its memory and its streams.
#include <fstream>

#include <dyseg/framework/backend/launch_counter.h>
#include <dyseg/framework/cuda/backend.h>
#include <dyseg/framework/cuda/graph.h>
#include <dyseg/framework/cuda/libraries.h>
#include <dyseg/framework/replay/recording.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace cuda {
namespace {

class DeviceMemory : public RawMemory {
 public:
  explicit DeviceMemory(int index) : index_(index) {}

  void* acquire(size_t bytes) override {
    DYSEG_CUDA(cudaSetDevice, index_);
    void* segment = nullptr;
    const cudaError_t status = cudaMalloc(&segment, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();  // Or the next kernel launch would report it.
      return nullptr;
    }
    check(status, "cudaMalloc");
    return segment;
  }

  // cudaFree waits for the kernels that may still use the segment.
  void release(void* segment, size_t /*bytes*/) override {
    DYSEG_CUDA(cudaSetDevice, index_);
    DYSEG_CUDA(cudaFree, segment);
  }

  std::string describe_other_users() const override {
    size_t free = 0;
    size_t total = 0;
    if (cudaMemGetInfo(&free, &total) != cudaSuccess) return "";
    return fmt::format("; with CUDA itself and other programs, {} of {} are taken", format_bytes(total - free),
                       format_bytes(total));
  }

#ifdef DYSEG_MARK_DEVICE_MEMORY
  void set_accessible(void* address, size_t bytes, bool accessible) override {
    DYSEG_MARK_DEVICE_MEMORY(address, bytes, accessible);
  }
#endif

 private:
  int index_;
};

std::string cuda_version(int number) { return fmt::format("{}.{}", number / 1000, number % 1000 / 10); }

void require_device(int index) {
  int driver = 0;
  DYSEG_CUDA(cudaDriverGetVersion, &driver);
  if (driver == 0) throw Error("no NVIDIA driver is installed");
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    throw Error("the NVIDIA driver supports CUDA {}, and this build needs {}.0", cuda_version(driver),
                CUDART_VERSION / 1000);
  }
  check(status, "cudaGetDeviceCount");
  if (index >= count) throw Error("there is no GPU {}: {} are visible", index, count);
}

/// The version of CUDA that it supports and, where Linux tells, its own.
std::string driver_version() {
  int cuda = 0;
  DYSEG_CUDA(cudaDriverGetVersion, &cuda);
  std::string own;
  std::ifstream("/sys/module/nvidia/version") >> own;
  return fmt::format("{}{}for CUDA {}", own, own.empty() ? "" : " ", cuda_version(cuda));
}

}  // namespace

CudaBackend::CudaBackend(int index)
    : index_(index), allocator_(Device::cuda(index).name(), std::make_unique<DeviceMemory>(index)) {
  require_device(index);
  cudaDeviceProp properties{};
  DYSEG_CUDA(cudaGetDeviceProperties, &properties, index);
  capability_ = properties.major * 10 + properties.minor;
  int driver = 0;
  DYSEG_CUDA(cudaDriverGetVersion, &driver);
  if (!has_kernels_for(DYSEG_ARCHITECTURES, capability_, driver >= CUDART_VERSION)) {
    if (has_kernels_for(DYSEG_ARCHITECTURES, capability_, true)) {
      throw Error("the {} needs its kernels translated by a driver for CUDA {}, and this one is for {}",
                  properties.name, cuda_version(CUDART_VERSION), cuda_version(driver));
    }
    throw Error(
        "the {} has architecture {}, and this build has kernels for {}; configure with "
        "-DCMAKE_CUDA_ARCHITECTURES={}",
        properties.name, capability_, DYSEG_ARCHITECTURES, capability_);
  }
  DYSEG_LOADED(Cublas, cublasGetStatusString);  // Or `auto` would take a GPU on which the first product fails.
  const size_t cudnn_version = DYSEG_LOADED(Cudnn, cudnnGetVersion)();
  description_ = fmt::format("{}, {} MiB, cuDNN {}.{}", properties.name, properties.totalGlobalMem >> 20,
                             cudnn_version / 10000, cudnn_version / 100 % 100);
  multiprocessors_ = properties.multiProcessorCount;
  identity_ = fmt::format("{}, {} SMs, driver {}, cuDNN {}", properties.name, multiprocessors_, driver_version(),
                          cudnn_version);
  DYSEG_CUDA(cudaSetDevice, index);
  for (cudaStream_t* stream : {&stream_, &upload_stream_, &capture_stream_, &timing_stream_})
    DYSEG_CUDA(cudaStreamCreateWithFlags, stream, cudaStreamNonBlocking);
  try {
    DYSEG_CUDNN(cudnnCreate, &cudnn_);
  } catch (const Error& error) {
    throw Error("cuDNN does not start on the {}: {}", description_, error.what());
  }
}

void CudaBackend::configure(const ComputeOptions& options) {
  options_ = options;
  if (supports(options.precision)) return;
  options_.precision = Precision::Fp32;
  log_line(LogLevel::OwnWarning,
           fmt::format("{} needs compute capability 8.0, and this GPU has {}.{}, so it computes in fp32.",
                       name_of(options.precision), capability_ / 10, capability_ % 10));
}

cudaStream_t CudaBackend::activate() const {
  DYSEG_CUDA(cudaSetDevice, index_);
  const Capture* capture = Capture::current();
  return capture != nullptr && capture->device.index == index_ ? capture->stream : stream_;
}

std::unique_lock<std::mutex> CudaBackend::use_libraries() {
  std::unique_lock lock(library_mutex_);
  DYSEG_CUDNN(cudnnSetStream, cudnn_, activate());
  return lock;
}

void CudaBackend::copy(void* destination, const void* source, size_t bytes, Transfer transfer) {
  LaunchCounter::note_copy(bytes, transfer == Transfer::WithinDevice);
  if (bytes == 0) return;
  if (transfer != Transfer::WithinDevice)
    Observer::notify(&Observer::on_host_work,
                     transfer == Transfer::ToHost ? "reads values from the GPU" : "sends values to the GPU");
  if (transfer == Transfer::FromHost) return staging_.upload(destination, source, bytes, activate());
  const bool to_host = transfer == Transfer::ToHost;
  DYSEG_CUDA(cudaMemcpyAsync, destination, source, bytes, to_host ? cudaMemcpyDeviceToHost : cudaMemcpyDeviceToDevice,
             activate());
  if (to_host) synchronize();
}

size_t CudaBackend::available_bytes() {
  constexpr size_t kForLibraries = size_t{768} << 20;  // Their kernels load when they first run.
  activate();
  size_t free = 0;
  size_t total = 0;
  DYSEG_CUDA(cudaMemGetInfo, &free, &total);
  return free - std::min(free / 4, kForLibraries);
}

void CudaBackend::synchronize() {
  Observer::notify(&Observer::on_host_work, "waits for the GPU");
  DYSEG_CUDA(cudaStreamSynchronize, activate());
  if (communicator_) communicator_->require_sound();
}

void CudaBackend::sum_over_ranks(float* values, int64_t count, bool /*in_background*/) {
  const auto lock = use_libraries();
  (communicator_ ? *communicator_ : communicator_.emplace(index_)).sum(values, count, activate());
  expect_progress();
}

void CudaBackend::expect_progress() {
  if (communicator_ && Capture::current() == nullptr) communicator_->expect_progress(activate());
}

std::unique_ptr<DeviceGraph> CudaBackend::capture(const std::function<void()>& work, UploadBuffer buffer) {
  const Device device = Device::cuda(index_);
  const std::lock_guard lock(capture_mutex_);
  return std::make_unique<FedGraph>(device, Executable(device, capture_stream_, work), buffer, staging_,
                                    upload_stream_);
}

cudaStream_t activate(Device device) { return static_cast<CudaBackend&>(backend(device)).activate(); }

}  // namespace cuda

int gpu_count() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

std::vector<std::string> gpu_ids() {
  std::vector<std::string> ids(gpu_count());
  for (int index = 0; index < std::ssize(ids); ++index) {
    cudaDeviceProp properties{};
    DYSEG_CUDA(cudaGetDeviceProperties, &properties, index);
    for (const char byte : properties.uuid.bytes) ids[index] += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  }
  return ids;
}

std::unique_ptr<Backend> make_cuda_backend(int index) { return std::make_unique<cuda::CudaBackend>(index); }

}  // namespace dyseg

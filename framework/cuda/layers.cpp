// Batch norm and ReLU by cuDNN. The saved statistics are the mean and 1 / sqrt(variance + epsilon).
#include <algorithm>
#include <climits>

#include <dyseg/framework/backend/launch_counter.h>
#include <dyseg/framework/cuda/backend.h>

namespace dyseg::cuda {
namespace {

constexpr float kOne = 1;
constexpr float kZero = 0;

int narrow(int64_t count) {
  DYSEG_CHECK(count <= INT_MAX, "{} elements are more than cuDNN takes in one call. Try a smaller batch.", count);
  return static_cast<int>(count);
}

std::shared_ptr<cudnnTensorStruct> describe_tensor(const Shape& shape, DType dtype = DType::Float32) {
  narrow(shape.count());
  cudnnTensorDescriptor_t created = nullptr;
  DYSEG_CUDNN(cudnnCreateTensorDescriptor, &created);
  std::shared_ptr<cudnnTensorStruct> descriptor(created, DYSEG_LOADED(Cudnn, cudnnDestroyTensorDescriptor));
  DYSEG_CUDNN(cudnnSetTensor4dDescriptor, created, CUDNN_TENSOR_NHWC, data_type_of(dtype), narrow(shape[0]),
              narrow(shape[1]), narrow(shape[2]), narrow(shape[3]));
  return descriptor;
}

std::shared_ptr<cudnnTensorStruct> describe_channel_vector(cudnnTensorDescriptor_t data) {
  auto descriptor = describe_tensor({1, 1, 1, 1});
  DYSEG_CUDNN(cudnnDeriveBNTensorDescriptor, descriptor.get(), data, CUDNN_BATCHNORM_SPATIAL);
  return descriptor;
}

/// Calls run(activation, descriptor, offset) for pieces of `count` elements that cuDNN's 32-bit sizes can describe.
template <class Run>
void for_each_relu_piece(int64_t count, const Run& run) {
  cudnnActivationDescriptor_t relu = nullptr;
  DYSEG_CUDNN(cudnnCreateActivationDescriptor, &relu);
  const std::shared_ptr<cudnnActivationStruct> owner(relu, DYSEG_LOADED(Cudnn, cudnnDestroyActivationDescriptor));
  DYSEG_CUDNN(cudnnSetActivationDescriptor, relu, CUDNN_ACTIVATION_RELU, CUDNN_PROPAGATE_NAN, 0.0);
  constexpr int64_t kPiece = int64_t{1} << 30;
  for (int64_t offset = 0; offset < count; offset += kPiece) {
    run(relu, describe_tensor({1, 1, 1, std::min(kPiece, count - offset)}).get(), offset);
  }
}

}  // namespace

void CudaBackend::batch_norm_forward(const BatchNormTraining& norm, const Tensor& bias,
                                     const RunningStatistics& running, const Tensor& y) {
  const auto lock = use_libraries();
  const auto data = describe_tensor(norm.x.shape(), norm.x.dtype());
  float* saved = norm.statistics.mutable_data();
  DYSEG_CUDNN(cudnnBatchNormalizationForwardTraining, cudnn_, CUDNN_BATCHNORM_SPATIAL, &kOne, &kZero, data.get(),
              norm.x.raw(), data.get(), y.mutable_raw(), describe_channel_vector(data.get()).get(), norm.scale.data(),
              bias.data(), 1.0 - running.momentum, running.mean.mutable_data(), running.variance.mutable_data(),
              norm.epsilon, saved, saved + norm.scale.count());
  LaunchCounter::note_library_call("cuDNN's batch norm",
                                   {norm.x, norm.x, y});  // The statistics take a pass of their own.
}

void CudaBackend::batch_norm_backward(const BatchNormTraining& norm, const Tensor& dy, const Tensor& dx,
                                      const Tensor& dscale, const Tensor& dbias) {
  const auto lock = use_libraries();
  const auto data = describe_tensor(norm.x.shape(), norm.x.dtype());
  const float* saved = norm.statistics.data();
  DYSEG_CUDNN(cudnnBatchNormalizationBackward, cudnn_, CUDNN_BATCHNORM_SPATIAL, &kOne, &kZero, &kOne, &kZero,
              data.get(), norm.x.raw(), data.get(), dy.raw(), data.get(), dx.mutable_raw(),
              describe_channel_vector(data.get()).get(), norm.scale.data(), dscale.mutable_data(), dbias.mutable_data(),
              norm.epsilon, saved, saved + norm.scale.count());
  LaunchCounter::note_library_call("cuDNN's batch norm", {norm.x, dy, norm.x, dy, dx});
}

void CudaBackend::relu_forward(const Tensor& x, const Tensor& y) {
  const auto lock = use_libraries();
  for_each_relu_piece(x.count(), [&](auto* relu, auto* piece, int64_t at) {
    DYSEG_CUDNN(cudnnActivationForward, cudnn_, relu, &kOne, piece, x.data() + at, &kZero, piece,
                y.mutable_data() + at);
  });
  LaunchCounter::note_library_call("cuDNN's ReLU", {x, y});
}

// y stands in for x: it is positive in the same places, and x need not be kept.
void CudaBackend::relu_backward(const Tensor& y, const Tensor& dy, const Tensor& dx) {
  const auto lock = use_libraries();
  for_each_relu_piece(y.count(), [&](auto* relu, auto* piece, int64_t at) {
    DYSEG_CUDNN(cudnnActivationBackward, cudnn_, relu, &kOne, piece, y.data() + at, piece, dy.data() + at, piece,
                y.data() + at, &kZero, piece, dx.mutable_data() + at);
  });
  LaunchCounter::note_library_call("cuDNN's ReLU", {y, dy, dx});
}

}  // namespace dyseg::cuda

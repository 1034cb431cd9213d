// cuDNN's handle, and its older calls for batch norm and ReLU.
#include <cmath>
#include <cstdio>

#include "cudnn_tensor.h"

using namespace stand_in;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
struct cudnnTensorStruct : View {};

struct cudnnActivationStruct {
  bool is_relu = false;
};

namespace {

float number(const void* scalar) { return *static_cast<const float*>(scalar); }

template <class Body>
cudnnStatus_t call(const Body& body) {
  return checked(CUDNN_STATUS_BAD_PARAM, body);
}

View like(const View& first, cudnnTensorDescriptor_t described, const void* pointer) {
  require(described->extents == first.extents && described->type == first.type, "the tensors differ in size or type");
  return described->bound_to(pointer);
}

View channel_vector(const View& x, cudnnTensorDescriptor_t described, const void* pointer) {
  require(x.count() > x.extents[1], "one value per channel has no variance");
  return like({{1, x.extents[1], 1, 1}}, described, pointer);
}

/// The mean of term(i, c) over each channel.
template <class Term>
std::vector<float> channel_means(const View& x, const Term& term) {
  const int64_t channels = x.extents[1];
  const int64_t plane = x.extents[2] * x.extents[3];
  std::vector<double> sums(channels);
  for (int64_t i = 0; i < x.count(); ++i)
    sums[i / plane % channels] += term(i, i / plane % channels) / static_cast<double>(plane * x.extents[0]);
  return {sums.begin(), sums.end()};
}

template <class Element>
std::vector<float> generate(const View& x, const Element& element) {
  std::vector<float> values(x.count());
  const int64_t plane = x.extents[2] * x.extents[3];
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = static_cast<float>(element(i, i / plane % x.extents[1]));
  return values;
}

float values_per_channel(const View& x) { return static_cast<float>(x.extents[0] * x.extents[2] * x.extents[3]); }

}  // namespace

size_t cudnnGetVersion() { return CUDNN_VERSION; }
const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "CUDNN_STATUS"; }
void cudnnGetLastErrorString(char* message, size_t capacity) {
  std::snprintf(message, capacity, "%s", last_refusal().c_str());
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return call([&] {
    require(number_in("STAND_IN_CUDNN_REFUSES", 0) == 0, "this version does not support the card");
    *handle = new cudnnContext;
  });
}
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return call([&] { handle->stream = stream; });
}
cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* tensor) {
  return call([&] { *tensor = new cudnnTensorStruct; });
}
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor) {
  return call([&] { delete tensor; });
}
cudnnStatus_t cudnnCreateActivationDescriptor(cudnnActivationDescriptor_t* activation) {
  return call([&] { *activation = new cudnnActivationStruct; });
}
cudnnStatus_t cudnnDestroyActivationDescriptor(cudnnActivationDescriptor_t activation) {
  return call([&] { delete activation; });
}

cudnnStatus_t cudnnSetActivationDescriptor(cudnnActivationDescriptor_t activation, cudnnActivationMode_t mode,
                                           cudnnNanPropagation_t nans, double /*ceiling*/) {
  return call([&] { activation->is_relu = mode == CUDNN_ACTIVATION_RELU && nans == CUDNN_PROPAGATE_NAN; });
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
  return call([&] {
    const int64_t image = int64_t{c} * h * w;
    require(n > 0 && c > 0 && h > 0 && w > 0 && n * image < int64_t{1} << 31, "bad dimensions");
    *tensor = {{{n, c, h, w},
                format == CUDNN_TENSOR_NHWC ? View::Index{image, 1, image / h, c} : View::Index{image, image / c, w, 1},
                type}};
  });
}

cudnnStatus_t cudnnDeriveBNTensorDescriptor(cudnnTensorDescriptor_t derived, cudnnTensorDescriptor_t x,
                                            cudnnBatchNormMode_t /*mode*/) {
  return cudnnSetTensor4dDescriptor(derived, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, static_cast<int>(x->extents[1]), 1,
                                    1);
}

cudnnStatus_t cudnnBatchNormalizationForwardTraining(cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void* alpha,
                                                     const void* beta, cudnnTensorDescriptor_t x_described,
                                                     const void* x_data, cudnnTensorDescriptor_t y_described,
                                                     void* y_data, cudnnTensorDescriptor_t vectors,
                                                     const void* scale_data, const void* bias_data, double factor,
                                                     void* running_mean, void* running_variance, double epsilon,
                                                     void* saved_mean, void* saved_inverse) {
  return call([&] {
    require(mode == CUDNN_BATCHNORM_SPATIAL && epsilon >= 0 && factor >= 0 && factor <= 1,
            "bad mode, epsilon or factor");
    const View x = x_described->bound_to(x_data);
    const auto vector = [&](const void* pointer) { return channel_vector(x, vectors, pointer); };
    enqueue(handle->stream, [x, epsilon, gain = static_cast<float>(factor), alpha = number(alpha), beta = number(beta),
                             y = like(x, y_described, y_data), scale = vector(scale_data), bias = vector(bias_data),
                             running = std::pair(vector(running_mean), vector(running_variance)),
                             saved = std::pair(vector(saved_mean), vector(saved_inverse))] {
      const auto in = x.load();
      const auto mean = channel_means(x, [&](int64_t i, int64_t /*c*/) { return in[i]; });
      const auto variance =
          channel_means(x, [&](int64_t i, int64_t c) { return (in[i] - mean[c]) * (in[i] - mean[c]); });
      const auto inverse =
          generate(scale, [&](int64_t c, int64_t /*same*/) { return 1 / std::sqrt(variance[c] + epsilon); });
      y.store(generate(x, [&, a = scale.load(), b = bias.load()](
                              int64_t i, int64_t c) { return (in[i] - mean[c]) * inverse[c] * a[c] + b[c]; }),
              alpha, beta);
      running.first.store(mean, gain, 1 - gain);
      running.second.store(variance, gain * values_per_channel(x) / (values_per_channel(x) - 1), 1 - gain);
      saved.first.store(mean, 1, 0);
      saved.second.store(inverse, 1, 0);
    });
  });
}

cudnnStatus_t cudnnBatchNormalizationBackward(cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void* data_alpha,
                                              const void* data_beta, const void* vector_alpha, const void* vector_beta,
                                              cudnnTensorDescriptor_t x_described, const void* x_data,
                                              cudnnTensorDescriptor_t dy_described, const void* dy_data,
                                              cudnnTensorDescriptor_t dx_described, void* dx_data,
                                              cudnnTensorDescriptor_t vectors, const void* scale_data,
                                              void* dscale_data, void* dbias_data, double epsilon,
                                              const void* saved_mean, const void* saved_inverse) {
  return call([&] {
    require(mode == CUDNN_BATCHNORM_SPATIAL && epsilon >= 0, "bad mode or epsilon");
    const View x = x_described->bound_to(x_data);
    const auto vector = [&](const void* pointer) { return channel_vector(x, vectors, pointer); };
    enqueue(handle->stream,
            [x, blend = std::array{number(data_alpha), number(data_beta), number(vector_alpha), number(vector_beta)},
             dy = like(x, dy_described, dy_data), dx = like(x, dx_described, dx_data), scale = vector(scale_data),
             dscale = vector(dscale_data), dbias = vector(dbias_data),
             saved = std::pair(vector(saved_mean), vector(saved_inverse))] {
              const auto g = dy.load();
              const auto inverse = saved.second.load();
              const auto z = generate(x, [&, in = x.load(), mean = saved.first.load()](int64_t i, int64_t c) {
                return (in[i] - mean[c]) * inverse[c];
              });
              const auto plain = channel_means(x, [&](int64_t i, int64_t /*c*/) { return g[i]; });
              const auto along = channel_means(x, [&](int64_t i, int64_t /*c*/) { return g[i] * z[i]; });
              dx.store(generate(x,
                                [&, a = scale.load()](int64_t i, int64_t c) {
                                  return a[c] * inverse[c] * (g[i] - plain[c] - z[i] * along[c]);
                                }),
                       blend[0], blend[1]);
              dscale.store(along, blend[2] * values_per_channel(x), blend[3]);
              dbias.store(plain, blend[2] * values_per_channel(x), blend[3]);
            });
  });
}

cudnnStatus_t cudnnActivationForward(cudnnHandle_t handle, cudnnActivationDescriptor_t activation, const void* alpha,
                                     cudnnTensorDescriptor_t x_described, const void* x_data, const void* beta,
                                     cudnnTensorDescriptor_t y_described, void* y_data) {
  return call([&] {
    require(activation->is_relu, "only ReLU that passes NaN is supported");
    const View x = x_described->bound_to(x_data);
    enqueue(handle->stream, [x, y = like(x, y_described, y_data), alpha = number(alpha), beta = number(beta)] {
      y.store(generate(x, [in = x.load()](int64_t i, int64_t /*c*/) { return in[i] < 0 ? 0 : in[i]; }), alpha, beta);
    });
  });
}

cudnnStatus_t cudnnActivationBackward(cudnnHandle_t handle, cudnnActivationDescriptor_t activation, const void* alpha,
                                      cudnnTensorDescriptor_t y_described, const void* y_data,
                                      cudnnTensorDescriptor_t dy_described, const void* dy_data,
                                      cudnnTensorDescriptor_t x_described, const void* x_data, const void* beta,
                                      cudnnTensorDescriptor_t dx_described, void* dx_data) {
  return call([&] {
    require(activation->is_relu, "only ReLU that passes NaN is supported");
    const View y = y_described->bound_to(y_data);
    enqueue(handle->stream, [x = like(y, x_described, x_data), dy = like(y, dy_described, dy_data),
                             dx = like(y, dx_described, dx_data), alpha = number(alpha), beta = number(beta)] {
      dx.store(generate(x, [in = x.load(), g = dy.load()](int64_t i, int64_t /*c*/) { return in[i] > 0 ? g[i] : 0; }),
               alpha, beta);
    });
  });
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

// cuDNN, cuBLAS and NCCL, loaded on first use: linking cuBLAS would cost every CPU run 210 MiB, and need it installed.
#pragma once

#include <string_view>

#include <cublas_v2.h>
#include <cudnn.h>

#include <dyseg/framework/backend/cuda_stream.h>
#include <dyseg/framework/dtype.h>

namespace dyseg::cuda {

enum class Library { Cudnn, Cublas, Nccl };

/// Throws Error if the library or the function is missing.
void* find_function(Library library, const char* name);

inline cudnnDataType_t data_type_of(DType dtype) {
  if (dtype == DType::Int32) return CUDNN_DATA_INT32;
  return dtype == DType::BFloat16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
}

void check(cudnnStatus_t status, const char* call);
void check(cublasStatus_t status, const char* call);

/// Whether a build for `architectures`, as in CMake but with spaces ("75-real 90"), runs on a card of `capability`,
/// such as 86. A driver translates PTX only if it is as new as the toolkit.
bool has_kernels_for(std::string_view architectures, int capability, bool driver_reads_ptx);

}  // namespace dyseg::cuda

/// A library function under its own type, looked up once.
#define DYSEG_LOADED(library, function)                                                                    \
  ([] {                                                                                                    \
    static void* const address = ::dyseg::cuda::find_function(::dyseg::cuda::Library::library, #function); \
    return reinterpret_cast<decltype(&(function))>(address);                                               \
  }())

/// Checked calls.
#define DYSEG_CUDA(function, ...) ::dyseg::cuda::check(function(__VA_ARGS__), #function)
#define DYSEG_CUDNN(function, ...) ::dyseg::cuda::check(DYSEG_LOADED(Cudnn, function)(__VA_ARGS__), #function)
#define DYSEG_CUBLAS(function, ...) ::dyseg::cuda::check(DYSEG_LOADED(Cublas, function)(__VA_ARGS__), #function)

// cuBLAS's batched products, which are column-major.
#include <algorithm>
#include <vector>

#include <cublas_v2.h>
#include <dnnl.h>

#include "cudnn_tensor.h"

using namespace stand_in;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
struct cublasContext {
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
};

namespace {

template <class Body>
cublasStatus_t call(const Body& body) {
  return checked(CUBLAS_STATUS_INVALID_VALUE, body);
}

/// Of each matrix of a batch.
struct Layout {
  int64_t element_bytes() const { return type == CUDA_R_32F ? 4 : 2; }

  /// Its columns are the view's rows.
  View at(const void* address, size_t alignment) const {
    const bool transposed = operation != CUBLAS_OP_N;
    require(rows > 0 && columns > 0 && pitch >= (transposed ? columns : rows), "a leading dimension is too small");
    require(type == CUDA_R_32F || type == CUDA_R_16BF, "the data type is not supported");
    const View view{{1, 1, columns, rows},
                    {0, 0, transposed ? 1 : pitch, transposed ? pitch : 1},
                    type == CUDA_R_32F ? CUDNN_DATA_FLOAT : CUDNN_DATA_BFLOAT16};
    return {view.extents, view.strides, view.type, view.bound_to(address, alignment).data};
  }

  cublasOperation_t operation;
  int64_t rows, columns, pitch;
  cudaDataType type;
};

struct Product {
  void check(cublasHandle_t handle) const {
    require(handle->workspace != nullptr, "cuBLAS would allocate a workspace that the limit does not count");
    require(a.type == b.type && (c.type == a.type || c.type == CUDA_R_32F), "these types do not go together");
    require(compute == CUBLAS_COMPUTE_32F || (compute == CUBLAS_COMPUTE_32F_FAST_TF32 && a.type == CUDA_R_32F),
            "the compute type does not suit the data");
  }

  void run(const View& left, const View& right, const View& result) const {
    const auto values_of = [&](const View& view) {
      std::vector<float> values = view.load();
      if (compute == CUBLAS_COMPUTE_32F_FAST_TF32) std::ranges::transform(values, values.begin(), rounded_to_tf32);
      return values;
    };
    std::vector<float> product(result.count());
    dnnl_sgemm('N', 'N', c.columns, c.rows, a.columns, 1, values_of(right).data(), a.columns, values_of(left).data(),
               c.rows, 0, product.data(), c.rows);
    result.store(product, alpha, beta);
  }

  Layout a, b, c;
  cublasComputeType_t compute;
  float alpha, beta;
};

float number_at(const void* address) { return *static_cast<const float*>(address); }

}  // namespace

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return last_refusal().c_str(); }
cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  return call([&] { *handle = new cublasContext; });
}
cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  return call([&] { *handle = {stream, nullptr}; });
}
cublasStatus_t cublasSetMathMode(cublasHandle_t /*handle*/, cublasMath_t mode) {
  return call([&] { require(mode == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, "the mode is not supported"); });
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, size_t bytes) {
  return call([&] {
    require_device_memory(workspace, bytes, 256);
    handle->workspace = workspace;
  });
}

using Step = long long;  // NOLINT(google-runtime-int): as cuBLAS declares it.

cublasStatus_t cublasGemmStridedBatchedEx_64(cublasHandle_t handle, cublasOperation_t a_operation,
                                             cublasOperation_t b_operation, int64_t m, int64_t n, int64_t k,
                                             const void* alpha, const void* a, cudaDataType a_type, int64_t a_pitch,
                                             Step a_step, const void* b, cudaDataType b_type, int64_t b_pitch,
                                             Step b_step, const void* beta, void* c, cudaDataType c_type,
                                             int64_t c_pitch, Step c_step, int64_t batch, cublasComputeType_t compute,
                                             cublasGemmAlgo_t /*algorithm*/) {
  return call([&] {
    const Product product{{a_operation, m, k, a_pitch, a_type},
                          {b_operation, k, n, b_pitch, b_type},
                          {CUBLAS_OP_N, m, n, c_pitch, c_type},
                          compute,
                          number_at(alpha),
                          number_at(beta)};
    product.check(handle);
    const auto view = [](const Layout& layout, const void* first, int64_t elements) {
      return layout.at(static_cast<const char*>(first) + elements * layout.element_bytes(), layout.element_bytes());
    };
    std::vector<std::array<View, 3>> views(batch);
    for (int64_t i = 0; i < batch; ++i)
      views[i] = {view(product.a, a, i * a_step), view(product.b, b, i * b_step), view(product.c, c, i * c_step)};
    enqueue(handle->stream, [=] {
      log_work("product");
      for (const auto& [left, right, result] : views) product.run(left, right, result);
    });
  });
}

cublasStatus_t cublasGemmBatchedEx_64(cublasHandle_t handle, cublasOperation_t a_operation,
                                      cublasOperation_t b_operation, int64_t m, int64_t n, int64_t k, const void* alpha,
                                      const void* const a[], cudaDataType a_type, int64_t a_pitch,
                                      const void* const b[], cudaDataType b_type, int64_t b_pitch, const void* beta,
                                      void* const c[], cudaDataType c_type, int64_t c_pitch, int64_t batch,
                                      cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
  return call([&] {
    const Product product{{a_operation, m, k, a_pitch, a_type},
                          {b_operation, k, n, b_pitch, b_type},
                          {CUBLAS_OP_N, m, n, c_pitch, c_type},
                          compute,
                          number_at(alpha),
                          number_at(beta)};
    product.check(handle);
    for (const void* const* table : {a, b, static_cast<const void* const*>(c)})
      require_device_memory(static_cast<const void*>(table), batch * sizeof(void*), sizeof(void*));
    // The tables are read when the work runs, and tensor cores take their addresses to be aligned.
    const size_t alignment = a_type == CUDA_R_32F && compute == CUBLAS_COMPUTE_32F ? sizeof(float) : 16;
    enqueue(handle->stream, [=] {
      log_work("product");
      for (int64_t i = 0; i < batch; ++i)
        product.run(product.a.at(a[i], alignment), product.b.at(b[i], alignment), product.c.at(c[i], alignment));
    });
  });
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

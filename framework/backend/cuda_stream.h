#pragma once

#include <cuda_runtime_api.h>

#include <dyseg/framework/device.h>

namespace dyseg::cuda {

/// Makes `device` the calling thread's current one, and returns the stream that the thread's work goes to.
cudaStream_t activate(Device device);

/// Throws an Error that names the op, the layer and the call.
void check(cudaError_t status, const char* call);

}  // namespace dyseg::cuda

// What the files of the runtime's stand-in share.
#pragma once

#include "stand_in.h"

namespace stand_in {

cudaError_t& last_error();

/// Runs `body`, and gives the code of a Refusal that it throws.
template <class Body>
cudaError_t call(const Body& body) {
  try {
    body();
    return cudaSuccess;
  } catch (const Refusal& refusal) {
    last_refusal() = refusal.reason;
    return last_error() = refusal.code;
  }
}

/// The first that was created, which has the kernels.
cudaStream_t main_stream();
bool is_capturing(cudaStream_t stream);
/// For the calls that the documentation of cudaThreadExchangeStreamCaptureMode calls potentially unsafe.
void require_no_capture(const char* call);
/// As the host does.
void wait_for_all_streams();
int64_t finished_graphs();
void set_device_memory_accessible(bool accessible);

}  // namespace stand_in

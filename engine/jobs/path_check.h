// How far a job may take a GPU's tuned path. dyseg cannot be tried on every card, so it tries that path on each card
// that it meets.
#pragma once

#include <dyseg/framework/device.h>
#include <dyseg/framework/value.h>

namespace dyseg {

/// `options`, but in tf32 at most and without graphs if `configs` name a component that needs that. The log says so.
ComputeOptions allowed_by(const std::vector<Value>& configs, ComputeOptions options);

/// Whether a small job with a model of the same type gives the same on `options.path` as on the plain one. If not, it
/// warns and says what to report. A pass is noted on disk, for this card, driver, cuDNN and dyseg. The device keeps the
/// options that it had.
bool passes_path_check(Device device, const ComputeOptions& options, const Value& model);

}  // namespace dyseg

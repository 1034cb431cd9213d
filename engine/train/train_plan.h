#pragma once

#include <dyseg/engine/train/data_check.h>
#include <dyseg/engine/weights/model_file.h>
#include <dyseg/framework/backend/memory_limit.h>
#include <dyseg/framework/graph/op_scopes.h>

namespace dyseg {

/// How a training step fits the memory limit.
struct TrainPlan {
  Recompute::Choice recomputed;
  MemoryNeed need;
  MemoryNeed between_steps;  ///< Weights, the optimiser's state, and the loader.
  size_t reserved_bytes;     ///< The part of need.host that is not in tensors.
};

/// Plans from a run on shapes alone, before the model has values, and logs the result. If even recomputing all that it
/// can does not fit, it throws an InputError with the limit, the batch and the crop that would.
TrainPlan plan_training(const Config& config, const ModelCard& card, const DataCheck& data, Device device, int workers);
/// The same without the data, for images of an assumed size.
TrainPlan plan_training_without_data(const Config& config, const ModelCard& card, Device device, int workers);

}  // namespace dyseg

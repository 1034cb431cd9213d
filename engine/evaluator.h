#pragma once

#include <dyseg/data/dataset.h>
#include <dyseg/engine/inference.h>
#include <dyseg/engine/metrics.h>

namespace dyseg {

/// Scores the model one image at a time, and leaves it in the mode that it was in.
Metrics evaluate(const Model& model, const Dataset& dataset, const InferenceOptions& options, int workers);

}  // namespace dyseg

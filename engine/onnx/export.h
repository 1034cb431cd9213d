// The functions of libdyseg_onnx.so. See framework/support/on_demand.h.
#pragma once

#include <dyseg/data/datasets/dataset.h>
#include <dyseg/engine/jobs.h>
#include <dyseg/engine/weights/model_file.h>
#include <dyseg/framework/graph/trace.h>

namespace dyseg {

/// Throws InputError, and writes nothing, if a transform or an op of the model has no ONNX form. int8 needs the
/// `training_set`.
extern "C" void dyseg_export_onnx(const Model& model, const std::string& path, const ExportOptions& options,
                                  const std::shared_ptr<const Dataset>& training_set);
/// From x to y, at the trace's own size. The op table checks each form so.
extern "C" void dyseg_export_trace(const Trace& trace, const std::string& path, bool has_fixed_size);

}  // namespace dyseg

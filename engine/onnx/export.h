// The function of libdyseg_onnx.so. See framework/support/on_demand.h.
#pragma once

#include <dyseg/engine/weights/model_file.h>

/// Throws InputError, and writes nothing, if a transform or an op of the model has no ONNX form.
extern "C" void dyseg_export_onnx(const dyseg::Model& model, const std::string& path);

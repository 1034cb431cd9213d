// Puts stored tensors into modules, and says exactly what does not fit.
#pragma once

#include <string>

#include <dyseg/framework/value.h>
#include <dyseg/models/model.h>

namespace dyseg {

/// `tensors` must be the module's, name for name and shape for shape. `path` is for messages.
void load_strictly(Module& module, NamedTensors tensors, Device device, const std::string& path);

/// Loads the files that `model.backbone.pretrained` and then `model.pretrained` name. They may differ from the model
/// in the classifiers only.
void load_pretrained(SegmentationModel& model, const Value& model_config, Device device);

}  // namespace dyseg

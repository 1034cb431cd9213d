// Puts stored tensors into modules, and says exactly what does not fit.
#pragma once

#include <string>

#include <dyseg/framework/module.h>

namespace dyseg {

/// Throws InputError unless `stored` matches `own`, name for name and shape for shape. `path` is for messages.
void require_fit(const NamedTensors& own, const NamedTensors& stored, const std::string& path);

void load_strictly(Module& module, NamedTensors tensors, Device device, const std::string& path);

}  // namespace dyseg

// Puts stored tensors into modules, and says exactly what does not fit.
#pragma once

#include <string>

#include <dyseg/framework/module.h>

namespace dyseg {

/// Throws InputError unless `stored` matches `own`, name for name and shape for shape. `path` is for messages.
void require_fit(const NamedTensors& own, const NamedTensors& stored, const std::string& path);

/// The bands that stand in for red, green or blue: every third one. Of fewer than three, a band stands for several.
std::vector<int64_t> bands_for_color(int64_t color, int64_t bands);
/// If one convolution is stored for RGB but takes another number of bands, they share each colour's weights, so that
/// equal bands give what grey gave.
void spread_over_bands(NamedTensors& stored, const NamedTensors& own);

void load_strictly(Module& module, NamedTensors tensors, Device device, const std::string& path);

}  // namespace dyseg

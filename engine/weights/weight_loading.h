// Puts stored tensors into modules, and says exactly what does not fit.
#pragma once

#include <string>

#include <dyseg/framework/module.h>
#include <dyseg/framework/weights/weight_files.h>

namespace dyseg {

/// Throws InputError unless `stored` matches `own`, name for name and shape for shape. `path` is for messages.
void require_fit(const NamedTensors& own, const NamedTensors& stored, const std::string& path);

/// The bands that stand in for red, green or blue: every third one. Of fewer than three, a band stands for several.
std::vector<int64_t> bands_for_color(int64_t color, int64_t bands);
/// If one convolution is stored for RGB but takes another number of bands, they share each colour's weights, so that
/// equal bands give what grey gave.
void spread_over_bands(NamedTensors& stored, const NamedTensors& own);

void load_strictly(Module& module, NamedTensors tensors, Device device, const std::string& path);

// What must hold of a network before it is saved. Both wait for the device, and throw Error.

/// The last update can spoil the weights before any loss shows it.
void require_finite_weights(const Module& network, int64_t iteration);
/// Only the first rank's are saved, so the others' must have the same bits. Every rank must call it.
void require_same_weights_on_all_ranks(const Module& network);

// dyseg's own files carry a checksum of all that they hold, so that a changed byte is noticed.

void write_sealed(const std::string& path, WeightFile content);
/// As read_weights(). Throws InputError if the file has a checksum that does not fit, or a number that is not finite.
WeightFile read_intact(const std::string& path);

}  // namespace dyseg

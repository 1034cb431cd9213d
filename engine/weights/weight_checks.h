// What must hold of a network before it is saved. Both wait for the device, and throw Error.
#pragma once

#include <dyseg/framework/module.h>

namespace dyseg {

/// The last update can spoil the weights before any loss shows it.
void require_finite_weights(const Module& network, int64_t iteration);
/// Only the first rank's are saved, so the others' must have the same bits. Every rank must call it.
void require_same_weights_on_all_ranks(const Module& network);

}  // namespace dyseg

#pragma once

#include <dyseg/data/preparing/inspection.h>

namespace dyseg {

/// Gives each pair a side. Those that have one keep it, and copies of an image stay together. Throws InputError if
/// that leaves nothing to train on.
void split_pairs(std::vector<InspectedPair>& pairs, int64_t val_percent, RandomKey key);

}  // namespace dyseg

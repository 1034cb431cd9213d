#pragma once

#include <dyseg/data/datasets/dataset.h>

namespace dyseg {

/// Writes small overlays of up to 24 pairs, taken evenly from the list. Pairs with a fault are left out.
void write_contact_sheet(const Dataset& dataset, const std::string& path);

}  // namespace dyseg

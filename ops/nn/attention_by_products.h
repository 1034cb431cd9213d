#pragma once

#include <dyseg/framework/backend/backend.h>

namespace dyseg {

/// Either pass, by products that each take all images and heads. The scores are whole unless they do not fit in the
/// device's memory; on the CPU, and in a dry run, they come in small blocks. In bfloat16, the device must multiply
/// that, and the depth must be a multiple of 8.
void attend_by_products(const Attention& attention);

}  // namespace dyseg

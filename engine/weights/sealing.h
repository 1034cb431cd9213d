// dyseg's own files carry a checksum of all that they hold, so that a changed byte is noticed.
#pragma once

#include <dyseg/framework/weights/weight_files.h>

namespace dyseg {

void write_sealed(const std::string& path, WeightFile content);
/// As read_weights(). Throws InputError if the file has a checksum that does not fit, or a number that is not finite.
WeightFile read_intact(const std::string& path);

}  // namespace dyseg

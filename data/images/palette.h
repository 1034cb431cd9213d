#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace dyseg {

using Color = std::array<uint8_t, 3>;  ///< Red, green, blue.
using Palette = std::vector<Color>;

/// PaddleSeg's colours: class c takes PASCAL VOC's colour c + 1.
Palette class_palette(int64_t classes);

/// Shows samples of a few bits at their true brightness, while labels keep the stored values.
Palette grey_ramp(int bits, bool inverted = false);

}  // namespace dyseg

#include <dyseg/data/images/palette.h>

namespace dyseg {

// The bits of c + 1 are dealt to red, green and blue in turn, from the top bit down.
Palette class_palette(int64_t classes) {
  Palette palette(classes);
  for (int64_t c = 0; c < classes; ++c) {
    for (int bit = 0; bit < 24; ++bit) palette[c][bit % 3] |= (((c + 1) >> bit) & 1) << (7 - bit / 3);
  }
  return palette;
}

Palette grey_ramp(int bits, bool inverted) {
  const int last = (1 << bits) - 1;
  Palette palette(last + 1);
  for (int i = 0; i <= last; ++i) palette[i].fill(static_cast<uint8_t>((inverted ? last - i : i) * 255 / last));
  return palette;
}

}  // namespace dyseg

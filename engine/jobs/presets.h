// The model and the training that `dyseg init` chooses for a data set.
#pragma once

#include <string>

#include <dyseg/framework/shape.h>

namespace dyseg {

struct PresetFacts {
  Size2 image;  ///< The median size.
  int64_t labeled;
  double thin_width;  ///< See thin_class_width().
};

struct Preset {
  std::string weights;  ///< What `pretrained` names, or "".
  std::string text;     ///< The config, down to its data sets.
  Size2 crop;
  std::string unlabeled;  ///< Further lines of a semi_supervised block, commented out.
};

/// `preset` is fast, accurate or "".
Preset choose_preset(const std::string& preset, const PresetFacts& facts);
/// One that needs no download.
Preset preset_from_scratch(const PresetFacts& facts);

}  // namespace dyseg

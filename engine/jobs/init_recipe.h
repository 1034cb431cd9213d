// The model and the training that `dyseg init` chooses for a data set.
#pragma once

#include <string>

#include <dyseg/framework/shape.h>

namespace dyseg {

struct RecipeFacts {
  Size2 image;  ///< The median size.
  int64_t labeled;
  double thin_width;  ///< See thin_class_width().
};

struct InitRecipe {
  std::string weights;  ///< What `pretrained` names, or "".
  std::string text;     ///< The config, down to its data sets.
  Size2 crop;
  std::string unlabeled;  ///< Further lines of a semi_supervised block, commented out.
};

/// `preset` is fast, accurate or "".
InitRecipe choose_recipe(const std::string& preset, const RecipeFacts& facts);
/// One that needs no download.
InitRecipe recipe_from_scratch(const RecipeFacts& facts);

}  // namespace dyseg

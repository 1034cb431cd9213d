// The model and the training that `dyseg init` chooses for a data set, each with its reason.
#pragma once

#include <dyseg/data/check/inspection/inspection.h>

namespace dyseg {

struct RecipeFacts {
  RecipeFacts(const InspectedPairs& pairs, const ImageFindings& of_images, const MaskFindings& of_masks, bool has_gpu);

  const ImageFindings& images;
  const MaskFindings& masks;
  ClassShapes shapes;
  bool on_gpu;
  Size2 size;                 ///< The median of the pictures for training.
  int64_t pictures = 0;       ///< For training.
  double area = 0;            ///< Of those.
  bool sizes_differ = false;  ///< By much.
};

struct Recipe {
  enum class Kind { UNet, Fast, Accurate };

  /// `preset` is fast, accurate or "".
  static Kind kind_for(const std::string& preset, const RecipeFacts& facts);
  Recipe(Kind kind, const RecipeFacts& facts);

  std::string summary;  ///< For the log.
  std::string weights;  ///< What `pretrained` names, or "".
  int64_t batch_size = 4, iterations = 0;
  Size2 crop;
  // Lines of the config.
  std::string model, sampling, train_transforms, val_transforms, test_config;
  std::string unlabeled;  ///< Further lines of a semi_supervised block, commented out.
};

}  // namespace dyseg

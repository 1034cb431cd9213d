#include <dyseg/engine/infer/inference.h>
#include <dyseg/framework/options.h>

namespace dyseg {

std::vector<Option> InferenceOptions::declared() {
  using enum Option::Type;
  return {Option("is_slide", Boolean, "run on overlapping windows").by_default(false),
          Option("crop_size", Size, "the window").optional(),
          Option("stride", Size, "from one window to the next; by default two thirds of the window").optional(),
          Option("aug_eval", Boolean, "average over scales and flips").by_default(false),
          Option("scales", Numbers, "with aug_eval").by_default(1.0).within(0.01, 16),
          Option("flip_horizontal", Boolean, "with aug_eval").by_default(false),
          Option("flip_vertical", Boolean, "with aug_eval").by_default(false),
          Option("auc_roc", Boolean, "also score the area under the ROC curve").by_default(false),
          Option("use_multilabel", Boolean, "classes may overlap: a pixel has each whose logit is positive")
              .by_default(false),
          Option("tune_thresholds", Boolean,
                 "each validation finds the thresholds at which two classes, or overlapping ones, get their true "
                 "areas; the model stores them")
              .by_default(false),
          Option("thresholds", Numbers,
                 "the probability from which a pixel has class 1, or each overlapping class; by default the model's")
              .optional(),
          Option("contact_class", Integer, "marks where objects of class 1 touch; label_objects sets it")
              .optional()
              .within(2, 4095),
          Option("task", Any, "a plugin's task, for a model with further outputs").optional()};
}

InferenceOptions::InferenceOptions(const Value& test_config) {
  const Options options("test_config", declared(), test_config);
  if (options.boolean("aug_eval")) {
    scales = options.numbers("scales");
    flip_horizontal = options.boolean("flip_horizontal");
    flip_vertical = options.boolean("flip_vertical");
  }

  auc_roc = options.boolean("auc_roc");
  tune_thresholds = options.boolean("tune_thresholds");
  is_slide = options.boolean("is_slide");
  if (!is_slide) return;
  if (!options.has("crop_size"))
    options["is_slide"].fail("a sliding window needs a crop_size, such as --crop_size 512 512");
  crop_size = options.size("crop_size");
  stride = options.has("stride") ? options.size("stride")
                                 : Size2((2 * crop_size.height + 1) / 3, (2 * crop_size.width + 1) / 3);
  if (stride.height > crop_size.height || stride.width > crop_size.width) {
    options["stride"].fail("{} is larger than crop_size {}, which would leave gaps", options["stride"].to_json(),
                           options["crop_size"].to_json());
  }
}

}  // namespace dyseg

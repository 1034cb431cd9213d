#pragma once

#include <vector>

#include <dyseg/framework/options.h>

namespace dyseg {

/// A config's `test_config`.
struct InferenceOptions {
  InferenceOptions() = default;
  explicit InferenceOptions(const Value& test_config);
  static std::vector<Option> declared();

  bool is_slide = false;
  Size2 crop_size, stride;
  std::vector<double> scales{1.0};
  bool flip_horizontal = false;
  bool flip_vertical = false;
  bool auc_roc = false, tune_thresholds = false;
  std::string spill_dir;  ///< For temporary files; see find_spill_folder().
};

}  // namespace dyseg

#pragma once

#include <optional>
#include <string>
#include <vector>

#include <dyseg/data/images/value_range.h>
#include <dyseg/engine/config/config.h>
#include <dyseg/framework/weights/weight_files.h>

namespace dyseg {

/// All that running a model takes besides its weights. A model file carries it, so `infer` needs no config.
struct ModelCard {
  static constexpr int kFormatVersion = 2;  ///< A card without a range is written as 1, which older releases read.

  static ModelCard from_config(const Config& config);
  /// Whether dyseg wrote the file. Throws InputError if it did so in a format that this version cannot read.
  static bool is_in(const Metadata& metadata, const std::string& path);
  static ModelCard from_metadata(const Metadata& metadata, const std::string& path);
  Metadata to_metadata() const;

  Value model;  ///< With every default spelt out, and without `pretrained`.
  Value transforms;
  Value test_config;
  std::vector<std::string> class_names;  ///< One per class; their numbers, if the data set names none.
  ValueRange range = {};
  std::optional<std::string> label_map = {};  ///< Of the validation data. Older files do not say.
};

/// Throws InputError unless `metadata` says that the file is of `format`, in a version up to `newest_version`.
void check_format(const Metadata& metadata, const std::string& format, int newest_version, const std::string& path);

}  // namespace dyseg

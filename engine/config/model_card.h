#pragma once

#include <optional>
#include <string>
#include <vector>

#include <dyseg/data/images/bands/image_coding.h>
#include <dyseg/engine/config/config.h>
#include <dyseg/engine/task.h>
#include <dyseg/framework/weights/weight_files.h>

namespace dyseg {

/// All that running a model takes besides its weights. A model file carries it, so `infer` needs no config.
struct ModelCard {
  static constexpr int kFormatVersion = 3;  ///< A card is written in the oldest version that can say it all.

  static ModelCard from_config(const Config& config);
  /// Whether dyseg wrote the file. Throws InputError if it did so in a format that this version cannot read.
  static bool is_in(const Metadata& metadata, const std::string& path);
  static ModelCard from_metadata(const Metadata& metadata, const std::string& path);
  Metadata to_metadata() const;
  /// Of a mask whose objects are kept apart.
  std::optional<int64_t> contact_class() const;
  /// The one that test_config asks for.
  std::shared_ptr<const Task> build_task(int64_t classes) const;

  Value model;  ///< With every default spelt out, and without `pretrained`.
  Value transforms;
  Value test_config;
  std::vector<std::string> class_names;  ///< One per class; their numbers, if the data set names none.
  ValueRange range = {};
  std::optional<std::string> label_map = {};  ///< Of the validation data. Older files do not say.
  ImageForm form = {};
  std::string tuned_on = {};  ///< Marks of the images on which test_config's thresholds were found.
};

/// Throws InputError unless `metadata` says that the file is of `format`, in a version up to `newest_version`.
void check_format(const Metadata& metadata, const std::string& format, int newest_version, const std::string& path);

// Two configs, or a config and a model, that would mean different things by an image or by a class.

/// Says how two lists of transforms differ in their Normalize. Empty if they do not.
std::optional<std::string> normalize_disagreement(const Value& a, const std::string& a_is, const Value& b,
                                                  const std::string& b_is, int64_t channels);
/// The same for two data sets' label_map.
std::optional<std::string> label_map_disagreement(const Value& a, const Value& b);

/// Throws InputError if `wanted` would feed the model at `path`, or name its classes, otherwise than its training did.
/// `val_dataset`, which may be null, can accept that, and may have the model's classes in another order.
void require_data_as_trained(const ModelCard& stored, const std::string& path, const ModelCard& wanted,
                             const Value& val_dataset, int64_t channels);

}  // namespace dyseg

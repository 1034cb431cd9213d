// Two configs, or a config and a model, that would mean different things by an image or by a class.
#pragma once

#include <optional>

#include <dyseg/engine/config/model_card.h>

namespace dyseg {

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

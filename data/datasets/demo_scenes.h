#pragma once

#include <cstdint>
#include <string>

namespace dyseg {

/// Draws country-road scenes into `folder`: images/, labels/, train.txt, val.txt and class_names.txt. There are six
/// classes, of which signs are rare; what lies under the pale haze patches is labelled 255.
void write_demo_dataset(const std::string& folder, int64_t train_count, int64_t val_count);

}  // namespace dyseg

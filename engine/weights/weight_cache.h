#pragma once

#include <string>

#include <dyseg/framework/value.h>

namespace dyseg {

/// The file that a `pretrained` value stands for: a path, an http or https URL, or hf://OWNER/NAME[@REVISION]. What is
/// remote is downloaded once, into the cache. A Hugging Face model's config.json comes to lie beside it.
std::string fetch_weights(const Value& location);

}  // namespace dyseg

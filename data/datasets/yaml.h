#pragma once

#include <string>

#include <dyseg/framework/value.h>

namespace dyseg {

enum class LineNumbers { Shown, Hidden };

/// Expands aliases and `<<` keys. Each value's origin is `source`, with its line. Throws InputError.
Value parse_yaml(const std::string& text, const Origin& source, LineNumbers lines);

/// A mapping as YAML, with each value's origin in a comment.
std::string annotated_yaml(const Value& mapping);

}  // namespace dyseg

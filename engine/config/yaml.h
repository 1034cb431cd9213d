#pragma once

#include <string>

#include <dyseg/framework/value.h>

namespace dyseg {

enum class LineNumbers { Shown, Hidden };

/// Expands aliases and `<<` keys. Each value's origin is `source`, with its line. Throws InputError.
Value parse_yaml(const std::string& text, const Origin& source, LineNumbers lines);

}  // namespace dyseg

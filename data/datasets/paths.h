#pragma once

#include <optional>
#include <string>

#include <dyseg/framework/value.h>

namespace dyseg {

/// Looks for a path from a config in the working directory, then beside the config, then under `also_under`.
/// One that starts with $CONFIG_DIR is only beside the config.
std::optional<std::string> find_path(const Value& path, const std::string& also_under = "");
/// As find_path, but throws an InputError that lists where it looked.
std::string resolve_path(const Value& path, const std::string& also_under = "");

/// For a command that the user is to paste.
std::string shell_word(const std::string& path);

}  // namespace dyseg

#pragma once

#include <functional>
#include <string>

namespace dyseg {

/// Loads a library that dyseg_add_plugin() built, and so registers its components. A second call does nothing. Throws
/// InputError, before any of its code runs, if it was built for another version.
void load_plugin(const std::string& path);

/// Lets load_plugin() take Python files, by calling `load` with the path.
void set_script_loader(std::function<void(const std::string& path)> load);

}  // namespace dyseg

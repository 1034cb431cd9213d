#pragma once

#include <string>

namespace dyseg {

/// Loads a library that dyseg_add_plugin() built, and so registers its components. A second call does nothing. Throws
/// InputError, before any of its code runs, if it was built for another version.
void load_plugin(const std::string& path);

namespace detail {
bool has_plugins();
}

}  // namespace dyseg

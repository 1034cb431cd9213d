#pragma once

#include <string>

namespace dyseg {

/// Where libdyseg lies.
std::string library_folder();

/// A function of libdyseg_<part>.so, which lies beside libdyseg. Such a part holds what needs a heavy library, so that
/// other runs neither load that nor need it installed. Throws Error with the loader's reason.
void* load_part_function(const std::string& part, const char* function);

#define DYSEG_PART_FUNCTION(part, function) reinterpret_cast<decltype(&(function))>(load_part_function(part, #function))

}  // namespace dyseg

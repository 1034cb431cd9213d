#pragma once

#include <string_view>

namespace dyseg::cuda {

/// Whether a build for `architectures`, as in CMake but with spaces ("75-real 90"), runs on a card of `capability`,
/// such as 86. A driver translates PTX only if it is as new as the toolkit.
bool has_kernels_for(std::string_view architectures, int capability, bool driver_reads_ptx);

}  // namespace dyseg::cuda

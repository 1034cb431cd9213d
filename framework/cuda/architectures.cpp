// The rules are those of "Binary Compatibility" and "PTX Compatibility" in the CUDA programming guide.
#include <algorithm>

#include <dyseg/framework/cuda/architectures.h>
#include <dyseg/framework/support/text.h>

namespace dyseg::cuda {

bool has_kernels_for(std::string_view architectures, int capability, bool driver_reads_ptx) {
  return std::ranges::any_of(split(architectures, " "), [&](const std::string& name) {
    const auto built = parse_integer(name.substr(0, name.find_first_not_of("0123456789")));
    if (!built) return true;  // A word such as "native" tells nothing, so any card may try.
    const bool has_binary = !name.ends_with("-virtual") && *built / 10 == capability / 10;
    return *built <= capability && (has_binary || (!name.ends_with("-real") && driver_reads_ptx));
  });
}

}  // namespace dyseg::cuda

#include <filesystem>

#include <dlfcn.h>

#include <dyseg/framework/error.h>
#include <dyseg/framework/support/on_demand.h>

namespace dyseg {

std::string library_folder() {
  static const char kInThisLibrary = 0;
  Dl_info self{};
  dladdr(&kInThisLibrary, &self);
  return std::filesystem::path(self.dli_fname).parent_path();
}

void* load_part_function(const std::string& part, const char* function) {
  // Open MPI's own plugins need its symbols. Those of the others would clash with the copies in Python's packages.
  const int scope = part == "mpi" ? RTLD_GLOBAL : RTLD_LOCAL;
  void* library = dlopen(fmt::format("{}/libdyseg_{}.so", library_folder(), part).c_str(), RTLD_NOW | scope);
  void* address = library == nullptr ? nullptr : dlsym(library, function);
  if (address == nullptr) throw Error("dyseg's {} part did not load: {}", part, dlerror());
  return address;
}

}  // namespace dyseg

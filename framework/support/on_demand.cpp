#include <filesystem>

#include <dlfcn.h>

#include <dyseg/framework/error.h>
#include <dyseg/framework/support/on_demand.h>

namespace dyseg {

void* load_part_function(const std::string& part, const char* function) {
  static const char kInThisLibrary = 0;
  Dl_info self{};
  dladdr(&kInThisLibrary, &self);
  const auto path = std::filesystem::path(self.dli_fname).replace_filename(fmt::format("libdyseg_{}.so", part));
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);  // Open MPI's own plugins need its symbols.
  void* address = library == nullptr ? nullptr : dlsym(library, function);
  if (address == nullptr) throw Error("dyseg's {} part did not load: {}", part, dlerror());
  return address;
}

}  // namespace dyseg

#include <cstdlib>
#include <filesystem>

#include <dlfcn.h>

#include <dyseg/data/images/geo/gdal.h>
#include <dyseg/framework/backend/memory_limit.h>
#include <dyseg/framework/support/machine.h>

namespace dyseg::gdal {
namespace {

constexpr int64_t kBlockCacheBytes = 16 << 20;
constexpr size_t kLaterGrowth = 32 << 20;  // Drivers and the tables of projections, as they are first used.

void* find_library() {
  constexpr int kOldest = 30, kNewest = 49;  // Each minor release has a number of its own: 3.4 has 30.
  if (const char* named = std::getenv("DYSEG_GDAL")) return dlopen(named, RTLD_LAZY | RTLD_LOCAL);
  void* library = nullptr;
  for (int version = kNewest; version >= kOldest && library == nullptr; --version)
    library = dlopen(fmt::format("libgdal.so.{}", version).c_str(), RTLD_LAZY | RTLD_LOCAL);
  return library;
}

void* function_in(void* library, const char* name) {
  void* address = library == nullptr ? nullptr : dlsym(library, name);
  if (address == nullptr)
    throw Error(
        "reading it needs GDAL 3.4 or newer. Install the package gdal-bin (conda: libgdal), or name the library's file "
        "in DYSEG_GDAL");
  return address;
}

void* start_library() {
  const size_t before = resident_bytes();
  void* library = find_library();
  reinterpret_cast<decltype(&GDALAllRegister)>(function_in(library, "GDALAllRegister"))();
  reinterpret_cast<decltype(&GDALSetCacheMax64)>(function_in(library, "GDALSetCacheMax64"))(kBlockCacheBytes);
  count_library(std::max(resident_bytes(), before) - before + kBlockCacheBytes + kLaterGrowth);
  return library;
}

}  // namespace

void* function_named(const char* name) {
  static void* const library = start_library();
  return function_in(library, name);
}

Calls::Calls() {
  DYSEG_GDAL(CPLPushErrorHandler)(DYSEG_GDAL(CPLQuietErrorHandler));
  DYSEG_GDAL(CPLErrorReset)();
}

void Calls::check(bool succeeded) {
  if (!succeeded) throw Error("GDAL cannot use it: {:.300}", DYSEG_GDAL(CPLGetLastErrorMsg)());
}

Owned open(const std::string& path, OpenFlags kind, std::vector<const char*> drivers) {
  drivers.push_back(nullptr);
  // GDAL would take some relative names for addresses or for data.
  Owned dataset(DYSEG_GDAL(GDALOpenEx)(std::filesystem::absolute(path).c_str(), kind | kVerbose,
                                       drivers.size() > 1 ? drivers.data() : nullptr, nullptr, nullptr),
                DYSEG_GDAL(GDALClose));
  Calls::check(dataset != nullptr);
  return dataset;
}

}  // namespace dyseg::gdal

#include <algorithm>
#include <array>

#include <dlfcn.h>

#include <dyseg/framework/cuda/libraries.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/support/on_demand.h>
#include <dyseg/framework/support/text.h>

namespace dyseg::cuda {
namespace {

void* open_library(const char* name, int major_version) {
  const std::string file = fmt::format("lib{}.so.{}", name, major_version);
  // NVIDIA's wheels lie beside dyseg's, with a folder for each library or for each version of CUDA.
  for (const std::string& folder : {fmt::format("cu{}", CUDART_VERSION / 1000), std::string(name)}) {
    const std::string in_wheel = fmt::format("{}/../../nvidia/{}/lib/{}", library_folder(), folder, file);
    if (void* handle = dlopen(in_wheel.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
  }
  void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    throw Error("{} did not load ({}); install version {} of it, or add its folder to LD_LIBRARY_PATH", file, dlerror(),
                major_version);
  }
  return handle;
}

void* handle_of(Library library) {
  if (library == Library::Cudnn) {
    static void* const cudnn = open_library("cudnn", CUDNN_MAJOR);
    return cudnn;
  }
  if (library == Library::Nccl) {
    static void* const nccl = open_library("nccl", 2);
    return nccl;
  }
  static void* const cublas = open_library("cublas", CUBLAS_VER_MAJOR);
  return cublas;
}

}  // namespace

void* find_function(Library library, const char* name) {
  void* function = dlsym(handle_of(library), name);
  if (function == nullptr) throw Error("the installed NVIDIA library is too old: it has no {}", name);
  return function;
}

void check(cudaError_t status, const char* call) {
  DYSEG_CHECK(status == cudaSuccess, "{} failed: {} ({})", call, cudaGetErrorString(status), cudaGetErrorName(status));
}

void check(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 512> reason{};
  DYSEG_LOADED(Cudnn, cudnnGetLastErrorString)(reason.data(), reason.size());
  fail_in_context(
      fmt::format("{} failed: {} {}", call, DYSEG_LOADED(Cudnn, cudnnGetErrorString)(status), reason.data()));
}

void check(cublasStatus_t status, const char* call) {
  DYSEG_CHECK(status == CUBLAS_STATUS_SUCCESS, "{} failed: {}", call,
              DYSEG_LOADED(Cublas, cublasGetStatusString)(status));
}

// The rules are those of "Binary Compatibility" and "PTX Compatibility" in the CUDA programming guide.

bool has_kernels_for(std::string_view architectures, int capability, bool driver_reads_ptx) {
  return std::ranges::any_of(split(architectures, " "), [&](const std::string& name) {
    const auto built = parse_integer(name.substr(0, name.find_first_not_of("0123456789")));
    if (!built) return true;  // A word such as "native" tells nothing, so any card may try.
    const bool has_binary = !name.ends_with("-virtual") && *built / 10 == capability / 10;
    return *built <= capability && (has_binary || (!name.ends_with("-real") && driver_reads_ptx));
  });
}

}  // namespace dyseg::cuda

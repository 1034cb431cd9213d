#include <dyseg/framework/backend/backend.h>

namespace dyseg {

int gpu_count() { return 0; }
std::vector<std::string> gpu_ids() { return {}; }

std::unique_ptr<Backend> make_cuda_backend(int /*index*/) {
  throw Error("this dyseg was built without CUDA; -DDYSEG_CUDA=ON adds it");
}

}  // namespace dyseg

#include <dyseg/framework/backend.h>

namespace dyseg {

std::unique_ptr<Backend> make_cuda_backend(int /*index*/) { throw Error("this dyseg was built without CUDA"); }

}  // namespace dyseg

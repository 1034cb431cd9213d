#include <map>
#include <mutex>

#include <dyseg/framework/backend/backend.h>

namespace dyseg {

Convolution::Key Convolution::key(Pass pass) const {
  return {x[0],           x[1],
          x[2],           x[3],
          w[0],           w[1],
          w[2],           w[3],
          stride.height,  stride.width,
          padding.height, padding.width,
          groups,         dilation.height,
          dilation.width, static_cast<int64_t>(pass),
          y[2],           y[3]};
}

Size2 Convolution::end_padding() const {
  const auto along = [&](int axis, int64_t step, int64_t gap, int64_t front) {
    return std::max(front, (y[axis] - 1) * step + gap * (w[axis] - 1) + 1 - x[axis] - front);
  };
  return {along(2, stride.height, dilation.height, padding.height),
          along(3, stride.width, dilation.width, padding.width)};
}

std::unique_ptr<DeviceGraph> Backend::capture(const std::function<void()>& /*work*/, UploadBuffer /*buffer*/) {
  throw Error("only a GPU can capture work");
}

Backend& backend(Device device) {
  // Never destroyed: static tensors may outlive them, and the CUDA runtime may be gone by then.
  static auto& backends = *new std::map<Device, std::unique_ptr<Backend>>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  std::unique_ptr<Backend>& slot = backends[device];
  if (!slot) {
    if (device.kind == Device::Kind::Cuda) {
      slot = make_cuda_backend(device.index);
    } else {
      slot = device.kind == Device::Kind::Cpu ? make_cpu_backend() : make_meta_backend();
    }
  }
  return *slot;
}

}  // namespace dyseg

#pragma once

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/replay/recording.h>
#include <dyseg/framework/replay/replay.h>

namespace dyseg {

/// A graph with its pool, which is one block of the device's allocator and so counts under the limit.
class CapturedWork {
 public:
  /// Captures `work` on tensors like `inputs`, and runs nothing. Throws CaptureFailed or Error.
  CapturedWork(Device device, const Demands& rehearsed, const Replay::Tensors& inputs, const Replay::Work& work);

  /// False once a tensor that the work uses has been replaced, or written by other work.
  bool is_current() const;
  /// The results are the caller's own.
  Replay::Tensors run(const Replay::Tensors& inputs);

 private:
  struct LiveValues {
    size_t offset;
    std::vector<std::byte> on_host;
    FillValues fill = nullptr;
  };

  Device device_;
  std::shared_ptr<Storage> pool_;
  std::vector<size_t> input_offsets_;
  std::vector<LiveValues> live_values_;
  std::vector<OuterTensor> outer_tensors_;
  Replay::Tensors results_;
  std::unique_ptr<DeviceGraph> graph_;
};

}  // namespace dyseg

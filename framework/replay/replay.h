#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <dyseg/framework/tensor.h>

namespace dyseg {

class CapturedWork;
struct AllocationPlan;

/// Runs work that may repeat. On a GPU, the first run of a kind is an ordinary one. The next is a warm-up, which also
/// times cuDNN's engines. After a warm-up without an obstacle, the work is captured, and from then on launched as one
/// graph. What cannot be captured goes on running as it is, after one note in the log.
///
/// So the work must give the device the same each time, but for its inputs and its live_values(). It must be able to
/// start again after a failure, and whatever it changes on the host must happen where those values are filled.
class Replay {
 public:
  using Work = std::function<Tensors(const Tensors& on_device)>;
  /// With OfAllRanks, every rank must make the same calls, and they all use a graph or none does, as NCCL requires.
  enum class Scope { OfOneRank, OfAllRanks };

  /// Equal runs after which the next is a steady one.
  static constexpr int kRunsToSettle = 4;

  /// `subject` starts the note: "The training step".
  Replay(Device device, std::string subject, Scope scope = Scope::OfOneRank);
  ~Replay();
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;

  /// `inputs` are on the host, on the device, or undefined. Runs are of one kind if their inputs are alike and they
  /// have the same `variant`.
  Tensors run(const Tensors& inputs, int64_t variant, const Work& work);
  /// Frees the graph's memory. Work that goes on repeating is captured again.
  void release();

 private:
  /// No graph from now on. `reason` ends the note: "it waits for the GPU".
  void forbid(const std::string& reason);
  Tensors warm_up(const Tensors& inputs, const Work& work);
  void capture(const Tensors& inputs, const Work& work);
  bool on_all_ranks(bool condition) const;

  Device device_;
  std::string subject_;
  Scope scope_;
  std::vector<int64_t> kind_;
  std::unique_ptr<AllocationPlan> planned_;
  std::unique_ptr<CapturedWork> captured_;
  int failed_warm_ups_ = 0;
  bool forbidden_ = false;
};

}  // namespace dyseg

#include <dyseg/framework/profiler.h>
#include <dyseg/framework/support/thread_modes.h>

namespace dyseg {

Profiler::Profiler(Device device, Callback callback)
    : device_(device), callback_(std::move(callback)), outer_(std::exchange(modes().profiler, this)) {}

Profiler::~Profiler() { modes().profiler = outer_; }

TimedWork::TimedWork(Phase phase) : profiler_(modes().profiler), phase_(phase) {
  if (profiler_ == nullptr) return;
  synchronize(profiler_->device_);
  modes().profiler = nullptr;
  start_ = std::chrono::steady_clock::now();
}

TimedWork::~TimedWork() {
  if (profiler_ == nullptr) return;
  modes().profiler = profiler_;
  try {
    synchronize(profiler_->device_);
  } catch (const Error&) {
    return;  // A device's error is sticky, so the next call reports it.
  }
  profiler_->callback_(Context::current(), phase_,
                       std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count());
}

}  // namespace dyseg

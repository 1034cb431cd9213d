#include <dyseg/framework/profiler.h>

namespace dyseg {
namespace {

thread_local Profiler* active = nullptr;

}  // namespace

Profiler::Profiler(Device device, Callback callback)
    : device_(device), callback_(std::move(callback)), outer_(std::exchange(active, this)) {}

Profiler::~Profiler() { active = outer_; }

TimedWork::TimedWork(Phase phase) : profiler_(active), phase_(phase) {
  if (profiler_ == nullptr) return;
  synchronize(profiler_->device_);
  active = nullptr;
  start_ = std::chrono::steady_clock::now();
}

TimedWork::~TimedWork() {
  if (profiler_ == nullptr) return;
  active = profiler_;
  try {
    synchronize(profiler_->device_);
  } catch (const Error&) {
    return;  // A device's error is sticky, so the next call reports it.
  }
  profiler_->callback_(Context::current(), phase_,
                       std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count());
}

}  // namespace dyseg

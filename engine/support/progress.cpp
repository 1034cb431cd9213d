#include <dyseg/engine/support/progress.h>

namespace dyseg {

std::string format_duration(double seconds) {
  const auto whole = static_cast<int64_t>(seconds);
  return fmt::format("{:02}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

const JobOptions*& running_job() {
  thread_local const JobOptions* job = nullptr;
  return job;
}

bool is_cancelled() { return running_job() != nullptr && running_job()->is_cancelled && running_job()->is_cancelled(); }

void throw_if_cancelled() {
  if (is_cancelled()) throw Cancelled();
}

Progress::Progress(std::string task, int64_t total, int64_t already_done) : task_(std::move(task)), total_(total) {
  report(already_done);
}

void Progress::report(int64_t done) const {
  if (running_job() != nullptr && running_job()->on_progress) running_job()->on_progress({task_, done, total_});
}

void Progress::update(int64_t done) const {
  report(done);
  throw_if_cancelled();
}

}  // namespace dyseg

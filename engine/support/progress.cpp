#include <dyseg/engine/jobs.h>
#include <dyseg/engine/support/progress.h>
#include <dyseg/framework/support/thread_modes.h>

namespace dyseg {

std::string format_duration(double seconds) {
  const auto whole = static_cast<int64_t>(seconds);
  return fmt::format("{:02}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

bool is_cancelled() { return modes().job != nullptr && modes().job->is_cancelled && modes().job->is_cancelled(); }

void throw_if_cancelled() {
  if (is_cancelled()) throw Cancelled();
}

Progress::Progress(std::string task, int64_t total, int64_t already_done) : task_(std::move(task)), total_(total) {
  report(already_done);
}

void Progress::report(int64_t done) const {
  if (modes().job != nullptr && modes().job->on_progress) modes().job->on_progress({task_, done, total_});
}

void Progress::update(int64_t done) const {
  report(done);
  throw_if_cancelled();
}

}  // namespace dyseg

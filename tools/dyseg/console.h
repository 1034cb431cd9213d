// The log and the progress bar, on standard output.
#pragma once

#include <dyseg/engine/jobs.h>

namespace dyseg::cli {

/// With PaddleSeg's prefix.
void show_message(bool is_warning, const std::string& text);
/// A bar on a terminal. Elsewhere a plain line now and then, but for training, which has its own.
void show_progress(const JobProgress& progress);
void erase_progress();

/// From now on, Ctrl-C, SIGTERM, SIGHUP and SIGUSR1 ask for a stop instead of ending the process. A second Ctrl-C ends
/// it. Under nohup, SIGHUP stays ignored. Only the first call counts.
void catch_stop_signals();
bool stop_is_requested();

}  // namespace dyseg::cli

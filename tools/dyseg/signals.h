#pragma once

namespace dyseg::cli {

/// From now on, Ctrl-C, SIGTERM, SIGHUP and SIGUSR1 ask for a stop instead of ending the process. A second Ctrl-C ends
/// it. Under nohup, SIGHUP stays ignored. Only the first call counts.
void catch_stop_signals();
bool stop_is_requested();

}  // namespace dyseg::cli

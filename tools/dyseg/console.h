// The log and the progress bar, on standard output.
#pragma once

#include <dyseg/engine/jobs.h>

namespace dyseg::cli {

/// With PaddleSeg's prefix.
void show_message(bool is_warning, const std::string& text);
/// A bar on a terminal. Elsewhere a plain line now and then, but for training, which has its own.
void show_progress(const JobProgress& progress);
void erase_progress();

}  // namespace dyseg::cli

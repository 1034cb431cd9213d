// Flags that several commands take.
#pragma once

#include <dyseg/engine/jobs.h>

#include "command_line.h"

namespace dyseg::cli {

Flag plugin_flag(std::vector<std::string>& paths);
Flag model_path_flag(std::string& path);
void declare_view_flags(std::vector<Flag>& flags, ViewOptions& views);

class JobFlags {
 public:
  void declare(std::vector<Flag>& flags, bool config_required);
  Flag workers_flag();

  /// Joins the other ranks. The job shows its progress on the console, and training stops at a signal.
  const JobOptions& start();

 private:
  JobOptions options_;
  std::string memory_limit_, host_memory_limit_;
  int64_t timeout_ = 1800;
};

}  // namespace dyseg::cli

// Flags that several commands take.
#pragma once

#include <dyseg/engine/jobs.h>

#include "command_line.h"

namespace dyseg::cli {

Flag plugin_flag(std::vector<std::string>& paths);
Flag model_path_flag(std::string& path);
Flag encoding_flag(std::string& name);

/// --model_path, where it may be repeated.
class ModelPaths {
 public:
  Flag flag();
  template <class Options>
  void give_to(Options& options) const {
    if (paths_.empty()) return;
    options.model_path = paths_[0];
    options.more_model_paths = {paths_.begin() + 1, paths_.end()};
  }

 private:
  std::vector<std::string> paths_;
};

void declare_view_flags(std::vector<Flag>& flags, ViewOptions& views);

class JobFlags {
 public:
  void declare(std::vector<Flag>& flags, bool config_required);
  Flag workers_flag();
  /// The further flags that PaddleSeg's train, val and predict scripts share.
  void declare_paddleseg_flags(std::vector<Flag>& flags);
  bool uses_multilabel() const { return use_multilabel_; }

  /// Joins the other ranks. The job shows its progress on the console, and training stops at a signal.
  const JobOptions& start();

 private:
  JobOptions options_;
  std::string memory_limit_, host_memory_limit_, cache_size_;
  int64_t timeout_ = 1800;
  bool use_multilabel_ = false;
  std::string data_format_;
  std::optional<int64_t> device_id_;
};

}  // namespace dyseg::cli

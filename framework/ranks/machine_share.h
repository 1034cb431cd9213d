// Which of a machine's cores and GPUs are this process's, given the job's other ranks there.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace dyseg {

/// The CPU time that Linux lets a process have.
struct CoreAllowance {
  /// Tests put files under `root`.
  static CoreAllowance of_this_process(const std::string& root = "");

  /// How many threads it can keep busy, if each core and each quota is split among those of `all` that have it.
  int threads_among(const std::vector<CoreAllowance>& all) const;

  struct Quota {
    std::string cgroup;
    double cores;
  };
  std::vector<int> cores;  ///< Its affinity mask.
  std::vector<Quota> quotas = {};
};

/// This rank's share of the cores, unless OMP_NUM_THREADS says otherwise. Every rank must call it.
int default_thread_count();

/// This thread's thread_count(), or fewer if the CPU quota has no room for so many.
int threads_within_quota();

/// Each rank in turn takes the first GPU that it sees and no other has. `visible` has their GPUs' unique ids. Gives the
/// ordinal of each one's, or nothing if a rank is left without.
std::optional<std::vector<int>> deal_gpus(const std::vector<std::vector<std::string>>& visible);

}  // namespace dyseg

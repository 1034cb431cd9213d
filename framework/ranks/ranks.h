// The processes of a job.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <dyseg/framework/device.h>
#include <dyseg/framework/scopes.h>

namespace dyseg {

/// If a launcher such as mpirun or srun started this process with others, joins them; otherwise does nothing, and needs
/// no MPI. From then on, a wait for the others that lasts `timeout_seconds` throws an Error that names the late ones.
void join_ranks(double timeout_seconds);
/// What join_ranks() was given.
double rank_timeout_seconds();
/// Ends MPI after success.
void leave_ranks();
/// Ends the other processes after a failure here. Returns only if there are none.
void abort_ranks(int exit_status);

int rank();
int rank_count();
/// Among the job's processes on this machine.
int local_rank();
int local_rank_count();

/// Every rank must call these, in the same order.
std::vector<int64_t> sum_over_ranks(std::vector<int64_t> values);
inline bool on_any_rank(bool condition) { return sum_over_ranks({condition ? 1 : 0})[0] > 0; }
inline void wait_for_ranks() { on_any_rank(false); }
/// Rank 0's text.
std::string from_first_rank(const std::string& text);
/// Each rank's text, in their order.
std::vector<std::string> from_all_ranks(const std::string& text);
/// The same, of those on this machine.
std::vector<std::string> from_local_ranks(const std::string& text);

/// Has the device sum a few numbers over the job's ranks, even if there is only one. Throws Error if that fails.
void check_sum_over_ranks(Device device);

/// Within its scope, this thread's batch is one rank's share of the job's: batch norms and losses span all ranks, and a
/// parameter's gradient is this rank's term of the sum.
struct GlobalBatch : ModeScope<&ThreadModes::global_batch> {
  /// False if there is only one rank.
  static bool active() { return ModeScope::active() && rank_count() > 1; }
};

}  // namespace dyseg

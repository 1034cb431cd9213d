#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <set>

#include <nlohmann/json.hpp>
#include <omp.h>
#include <sched.h>

#include <dyseg/framework/device.h>
#include <dyseg/framework/ranks/machine_share.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/support/machine.h>

namespace dyseg {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CoreAllowance::Quota, cgroup, cores)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CoreAllowance, cores, quotas)

namespace {

std::vector<int> allowed_cores() {
  std::set<int> cores;
  // With places, OpenMP has narrowed this thread's mask to the first of them.
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> ids(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, ids.data());
    cores.insert(ids.begin(), ids.end());
  }
  std::vector<cpu_set_t> mask(8);  // Linux has at most 8,192 cores.
  const size_t bytes = mask.size() * sizeof(cpu_set_t);
  sched_getaffinity(0, bytes, mask.data());
  for (int core = 0; core < CPU_SETSIZE * std::ssize(mask); ++core) {
    if (CPU_ISSET_S(core, bytes, mask.data())) cores.insert(core);
  }
  return {cores.begin(), cores.end()};
}

}  // namespace

CoreAllowance CoreAllowance::of_this_process(const std::string& root) {
  CoreAllowance allowance{allowed_cores()};
  for (const Cgroup& group : cgroups_for("cpu", root)) {
    const auto time = group.number(group.version == 1 ? "cpu.cfs_quota_us" : "cpu.max");
    if (!time) continue;
    const auto period =  // cpu.max has the period after the time.
        group.version == 1 ? group.number("cpu.cfs_period_us") : group.number("cpu.max", std::to_string(*time));
    if (period) allowance.quotas.push_back({group.folder, static_cast<double>(*time) / static_cast<double>(*period)});
  }
  return allowance;
}

int CoreAllowance::threads_among(const std::vector<CoreAllowance>& all) const {
  constexpr double kRounding = 1e-6;
  const auto sharers = [&](const auto& has_it) { return static_cast<double>(std::ranges::count_if(all, has_it)); };
  double share = 0;
  for (const int core : cores)
    share += 1 / sharers([&](const CoreAllowance& other) { return std::ranges::binary_search(other.cores, core); });
  double threads = std::floor(share + kRounding);
  for (const Quota& quota : quotas) {
    const double members = sharers(
        [&](const CoreAllowance& other) { return std::ranges::count(other.quotas, quota.cgroup, &Quota::cgroup) > 0; });
    // Up, because a quota stops all threads together: two make use of one and a half cores.
    threads = std::min(threads, std::ceil(quota.cores / members - kRounding));
  }
  return std::max(1, static_cast<int>(threads));
}

int default_thread_count() {
  const CoreAllowance own = CoreAllowance::of_this_process();
  std::vector<CoreAllowance> all;
  for (const std::string& text : from_local_ranks(nlohmann::json(own).dump()))
    all.push_back(nlohmann::json::parse(text).get<CoreAllowance>());
  // A job script often sets the variable to the whole machine's cores, so ranks take it only as a ceiling.
  if (rank_count() == 1 && std::getenv("OMP_NUM_THREADS") != nullptr) return thread_count();
  return std::min(thread_count(), own.threads_among(all));
}

int threads_within_quota() {
  static const std::vector<CoreAllowance::Quota> quotas = CoreAllowance::of_this_process().quotas;
  int threads = thread_count();
  for (const auto& quota : quotas) threads = static_cast<int>(std::clamp<double>(std::ceil(quota.cores), 1, threads));
  return threads;
}

std::optional<std::vector<int>> deal_gpus(const std::vector<std::vector<std::string>>& visible) {
  std::vector<int> ordinals;
  std::set<std::string> taken;
  for (const std::vector<std::string>& ids : visible) {
    const auto free = std::ranges::find_if(ids, [&](const std::string& id) { return !taken.contains(id); });
    if (free == ids.end()) return std::nullopt;
    taken.insert(*free);
    ordinals.push_back(static_cast<int>(free - ids.begin()));
  }
  return ordinals;
}

}  // namespace dyseg

#pragma once

#include <dyseg/engine/jobs/selfcheck.h>

#include "stand_in.h"
#include "support/support.h"

namespace dyseg::test {

using stand_in::counters;
using stand_in::faults;

constexpr Device kGpu = Device::cuda();

constexpr ComputeOptions tuned(Precision precision, GpuPath path = GpuPath::Graphs) {
  return {.precision = precision, .fused_norm = true, .path = path};
}

inline int count_of(const std::string& part, const std::string& text) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

/// Each test runs in a process of its own, with counters at zero and an empty cache folder.
class StandIn : public testing::Test {
 protected:
  /// Over the six modes of `dyseg selfcheck`.
  static int failures_of(const std::string& name) {
    std::vector<SelfCheck> checks = self_checks();
    std::erase_if(checks, [&](const SelfCheck& check) { return check.name != name; });
    EXPECT_EQ(checks.size(), 1) << name;
    return run_self_checks(kGpu, checks);
  }
};

}  // namespace dyseg::test

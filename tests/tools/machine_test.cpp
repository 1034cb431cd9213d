// What the program takes from the machine and the scheduler that it runs under.
#include <sched.h>

#include "tools/program.h"

namespace dyseg::test {
namespace {

class Machine : public ProgramTest {
 protected:
  std::string check_under(const std::string& prefix) const {
    return run("check --config job.yml --device cpu",
               "exec env -u OMP_NUM_THREADS -u GOMP_SPINCOUNT -u LD_PRELOAD " + prefix)
        .output;
  }
};

TEST_F(Machine, ThreadsFollowTheAffinityMaskUnlessTheUserChooses) {
  const std::string one_core = fmt::format("taskset -c {}", sched_getcpu());
  EXPECT_THAT(check_under(one_core), HasSubstr(", 1 thread)"));
  EXPECT_THAT(check_under("OMP_NUM_THREADS=3 " + one_core), HasSubstr(", 3 threads)"));
  const auto threads_under = [&](const std::string& setting) {
    const std::string log = check_under(setting);
    return number_after(", ", log.substr(0, log.find(" thread")));
  };
  EXPECT_EQ(threads_under("OMP_PROC_BIND=true"), threads_under("")) << "binding narrows the first thread's own mask";
}

TEST_F(Machine, IdleThreadsSoonSleepUnlessTheUserChooses) {
  const auto spins_under = [&](const std::string& setting) {
    return number_after("GOMP_SPINCOUNT = '", check_under("OMP_DISPLAY_ENV=verbose " + setting));
  };
  EXPECT_EQ(spins_under(""), 3000);
  EXPECT_EQ(spins_under("GOMP_SPINCOUNT=77"), 77);
  EXPECT_GT(spins_under("OMP_WAIT_POLICY=active"), 1'000'000);
}

TEST_F(Machine, TasksThatCannotJoinStopInsteadOfRunningApart) {
  const Outcome outcome = run("train --config job.yml --device cpu",
                              "exec env SLURM_STEP_NUM_TASKS=2 OMPI_MCA_btl=self OMPI_MCA_oob_tcp_if_include=lo");
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.output, testing::ContainsRegex("srun --mpi=pmix|Install Open MPI"));
  EXPECT_FALSE(exists("output"));
}

TEST_F(Machine, SlurmsInteractiveShellIsOneRun) {
  EXPECT_THAT(run("train --config job.yml --device cpu --iters 1",
                  "exec env SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0 SLURM_PTY_PORT=1 OMPI_MCA_btl=self "
                  "OMPI_MCA_oob_tcp_if_include=lo")
                  .output,
              HasSubstr("Saved output/iter_1"));
}

TEST_F(Machine, ABatchScriptWithoutSrunIsOneRun) {
  EXPECT_THAT(run("train --config job.yml --device cpu --iters 1", "exec env SLURM_NTASKS=4 SLURM_PROCID=0").output,
              HasSubstr("Saved output/iter_1"));
}

}  // namespace
}  // namespace dyseg::test

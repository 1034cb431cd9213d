// Cards, drivers and peers that differ from the usual, on the stand-ins.
#include <atomic>

#include <unistd.h>

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/cuda/libraries.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/ops/ops.h>

#include "framework/cuda/fixture.h"
#include "tools/program.h"
#include "tools/updates.h"

namespace dyseg::test {
namespace {

TEST(Architectures, FollowCudasRulesOfCompatibility) {
  const auto runs_on = [](int capability, bool reads_ptx) {
    return cuda::has_kernels_for("75-real 80-real 90", capability, reads_ptx);
  };
  for (const int capability : {75, 80, 86, 89, 90}) EXPECT_TRUE(runs_on(capability, false)) << capability;
  EXPECT_FALSE(runs_on(70, true));
  EXPECT_TRUE(runs_on(120, true));
  EXPECT_FALSE(runs_on(120, false));
  EXPECT_FALSE(cuda::has_kernels_for("80-real", 90, true));
  EXPECT_FALSE(cuda::has_kernels_for("86", 80, true));
  EXPECT_FALSE(cuda::has_kernels_for("80-virtual", 80, false));
  EXPECT_TRUE(cuda::has_kernels_for("native", 61, false));
}

class StandInMachine : public ProgramTest {
 protected:
  std::string train(const std::string& prefix, const std::string& flags = "") const {
    return run("train --config job.yml --iters 2 --overwrite --gpu_path plain --deterministic " + flags +
                   " --opts model.backbone.base_channels=2 model.pp_out_channels=4",
               prefix)
        .output;
  }

  /// Two ranks, each under the variables that `settings` makes of $R, its number.
  static std::string two_ranks(const std::string& settings) {
    return mpirun(2) + R"( sh -c 'R=$OMPI_COMM_WORLD_RANK; exec env )" + settings + R"( "$0" "$@"')";
  }
};

TEST_F(StandInMachine, ACardWithoutTensorFloatsComputesInFp32) {
  train("STAND_IN_CAPABILITY=90", "--precision fp32 --save_dir exact");
  for (const std::string precision : {"tf32", "bf16"}) {
    const std::string log = train("STAND_IN_CAPABILITY=75", "--precision " + precision);
    EXPECT_EQ(count_of(precision + " needs compute capability 8.0, and this GPU has 7.5", log), 1) << log;
    EXPECT_THAT(log, HasSubstr("Precision: fp32"));
    EXPECT_TRUE(same_bytes("exact/iter_2/model.safetensors", "output/iter_2/model.safetensors"));
  }
  EXPECT_THAT(train(two_ranks("STAND_IN_FIRST_GPU=$R STAND_IN_CAPABILITY=$((90 - 15 * R))")),
              AllOf(HasSubstr("Precision: fp32"), HasSubstr("Saved")));
}

TEST_F(StandInMachine, AutoSaysWhyItPassedOverAGpu) {
  const auto expect_reason = [&](const std::string& setting, const std::string& reason) {
    EXPECT_THAT(train(setting), AllOf(HasSubstr("Device: cpu"), HasSubstr(reason), HasSubstr("Saved")));
  };
  expect_reason("STAND_IN_CAPABILITY=70", "has architecture 70, and this build has kernels for 75-real 80-real 90");
  expect_reason("STAND_IN_DRIVER=11040", "the NVIDIA driver supports CUDA 11.4");
  expect_reason("STAND_IN_CUDNN_REFUSES=1", "cuDNN does not start on the stand-in, 8192 MiB, cuDNN 9.");
}

TEST_F(StandInMachine, ARankTakesTheOneGpuThatItsSchedulerGaveIt) {
  EXPECT_THAT(train(two_ranks("STAND_IN_GPUS=1 STAND_IN_FIRST_GPU=$R")),
              AllOf(HasSubstr("each with a GPU of its own"), HasSubstr("Saved")));
}

TEST_F(StandInMachine, AStallInsideNcclEndsTheJobWithoutACheckpoint) {
  // The other rank waits far longer, so the message can only be the watcher's.
  const std::string log =
      train(mpirun(2) + R"( sh -c 'R=$OMPI_COMM_WORLD_RANK; export STAND_IN_GPUS=2; [ $R = 0 ] || exec "$0" "$@";)"
                        R"( STAND_IN_NCCL_STALLS_AFTER=20 exec "$0" "$@" --timeout 8')");
  EXPECT_THAT(log, AllOf(HasSubstr("error on rank 0: a sum over the GPUs has not ended in 8 s"),
                         testing::Not(HasSubstr("Saved"))));
}

class StandInNccl : public StandIn {
 protected:
  /// After an abort, nothing that the GPU holds may be read.
  static void expect_failure(const std::string& reason) {
    const Tensor weights = full({2}, 1, kGpu);
    EXPECT_THAT(message_of([] { check_sum_over_ranks(kGpu); }), HasSubstr(reason));
    EXPECT_EQ(std::atomic_ref(counters().nccl_aborts).load(), 1);
    EXPECT_THAT(message_of([&] { weights.to_vector(); }), HasSubstr(reason));
    EXPECT_THAT(message_of([] { check_sum_over_ranks(kGpu); }), HasSubstr(reason));
  }
};

TEST_F(StandInNccl, AStallIsAbortedAfterTheTimeOutAndIdlenessIsNot) {
  join_ranks(0.5);
  faults().nccl_stalls_after = 2;
  check_sum_over_ranks(kGpu);
  usleep(900'000);
  check_sum_over_ranks(kGpu);
  expect_failure("has not ended in 0.5 s");
}

TEST_F(StandInNccl, AnAsynchronousErrorIsAbortedAtOnce) {
  faults().nccl_stalls_after = 0;
  faults().nccl_notices = true;
  expect_failure("remote process exited");
}

TEST_F(StandInNccl, AStallInsideAGraphIsAbortedToo) {
  join_ranks(0.5);
  check_sum_over_ranks(kGpu);
  const Tensor values = full({2}, 1, kGpu);
  const auto graph = backend(kGpu).capture([&] { backend(kGpu).sum_over_ranks(values.mutable_data(), 2, false); }, {});
  synchronize(kGpu);
  faults().nccl_stalls_after = 1;
  graph->launch({});
  EXPECT_THAT(message_of([] { synchronize(kGpu); }), HasSubstr("has not ended"));
}

}  // namespace
}  // namespace dyseg::test

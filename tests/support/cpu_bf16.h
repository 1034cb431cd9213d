#pragma once

#include <dyseg/framework/cpu/bf16_engine.h>
#include <dyseg/framework/device.h>

#include "support/support.h"

namespace dyseg::test {

/// Runs a test in bf16 on each of the CPU's engines. Without AMX, oneDNN runs the second on AVX-512.
class OnBf16Engines : public testing::TestWithParam<cpu::Bf16Engine> {
 public:
  static auto both() { return testing::Values(cpu::Bf16Engine::Pairs, cpu::Bf16Engine::Tiles); }
  static std::string name(const testing::TestParamInfo<cpu::Bf16Engine>& info) {
    return info.param == cpu::Bf16Engine::Pairs ? "Pairs" : "Tiles";
  }

 protected:
  void SetUp() override {
    if (!cpu::can_run_bf16()) GTEST_SKIP() << "this processor has no AVX512_BF16";
    cpu::use_bf16_engine(GetParam());
    configure(Device::cpu(), {.precision = Precision::Bf16});
  }
  void TearDown() override {
    configure(Device::cpu(), {});
    cpu::use_bf16_engine({});
  }
};

}  // namespace dyseg::test

#pragma once

#include <optional>

namespace dyseg::cpu {

/// What multiplies bfloat16 faster than float32 on this processor.
enum class Bf16Engine {
  None,
  Pairs,  ///< AVX512_BF16, in our own kernel.
  Tiles,  ///< AMX, in oneDNN's.
};

Bf16Engine bf16_engine();

/// True of any CPU with AVX512_BF16, even if it gains nothing. Without AMX, oneDNN runs Tiles on that.
bool can_run_bf16();
/// For tests, which thus reach both engines wherever can_run_bf16(). No value ends that.
void use_bf16_engine(std::optional<Bf16Engine> engine);

}  // namespace dyseg::cpu

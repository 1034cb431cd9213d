#include <atomic>

#include <oneapi/dnnl/dnnl.h>

#include <dyseg/framework/cpu/bf16_engine.h>

namespace dyseg::cpu {
namespace {

std::atomic<std::optional<Bf16Engine>> chosen;

/// oneDNN also asks the system for leave to use AMX, and follows ONEDNN_MAX_CPU_ISA.
bool onednn_has(dnnl_cpu_isa_t instructions) { return (dnnl_get_effective_cpu_isa() & instructions) == instructions; }

Bf16Engine best_engine() {
  if (!can_run_bf16()) return Bf16Engine::None;
  if (onednn_has(dnnl_cpu_isa_avx512_core_amx)) return Bf16Engine::Tiles;
#ifdef __x86_64__
  // Intel's later cores leave the work to AMX: their product of pairs is slower than two of floats.
  if (__builtin_cpu_is("amd") || __builtin_cpu_is("cooperlake")) return Bf16Engine::Pairs;
#endif
  return Bf16Engine::None;
}

}  // namespace

bool can_run_bf16() { return onednn_has(dnnl_cpu_isa_avx512_core_bf16); }

Bf16Engine bf16_engine() {
  static const Bf16Engine best = best_engine();
  return chosen.load().value_or(best);
}

void use_bf16_engine(std::optional<Bf16Engine> engine) { chosen = engine; }

}  // namespace dyseg::cpu

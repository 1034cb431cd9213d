// Compiled without AVX, and run before any other code of the library: an old CPU gets a message, not SIGILL.
#include <cstdio>
#include <cstdlib>

#ifdef __x86_64__
namespace {

__attribute__((constructor(101))) void require_avx2() {
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return;
  std::fputs("dyseg: this CPU has no AVX2 and FMA. In a virtual machine, choose the host's CPU model.\n", stderr);
  std::_Exit(1);
}

}  // namespace
#endif

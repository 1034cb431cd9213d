// Kernel launches. Blocks run one after another. In a block with barriers, each thread is a fibre that runs up to its
// next barrier, so one that reads another's shared memory too early finds what the block before left there.
#include <cstdio>
#include <memory>
#include <vector>

#include <ucontext.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

#include "runtime.h"

namespace stand_in {
namespace {

[[noreturn]] void diverged() {
  std::fputs("stand-in: some threads of a block wait at a barrier that others never reach\n", stderr);
  std::abort();
}

/// Runs a kernel's thread again and again, on a stack of its own.
class Fibre {
 public:
  Fibre() {
    getcontext(&own_);
    own_.uc_stack = {stack_.data(), 0, stack_.size()};
    makecontext(
        &own_, [] { running->live(); }, 0);
    own_.uc_stack = {};  // Or AddressSanitizer would forget the frames on it at each switch.
  }

  /// Starts `thread`, or goes on with it. True if it stopped at a barrier.
  bool resume(const std::function<void()>& thread) {
    thread_ = &thread;
    running = this;
    announce_switch({stack_.data(), stack_.size()});
    swapcontext(&caller_, &own_);
    finish_switch();
    running = nullptr;
    return waits_;
  }

  void pause(bool at_barrier) {
    waits_ = at_barrier;
    announce_switch(callers_stack_);
    swapcontext(&own_, &caller_);
    callers_stack_ = finish_switch();
  }

  static inline Fibre* running = nullptr;

 private:
  struct Stack {
    const void* bottom;
    size_t bytes;
  };

#ifdef __SANITIZE_ADDRESS__
  static void announce_switch(Stack to) { __sanitizer_start_switch_fiber(&unused_, to.bottom, to.bytes); }
  static Stack finish_switch() {
    Stack from{};
    __sanitizer_finish_switch_fiber(unused_, &from.bottom, &from.bytes);
    return from;
  }
  static inline void* unused_ = nullptr;
#else
  static void announce_switch(Stack /*to*/) {}
  static Stack finish_switch() { return {}; }
#endif

  [[noreturn]] void live() {
    callers_stack_ = finish_switch();
    for (;; pause(false)) (*thread_)();
  }

  std::vector<char> stack_ = std::vector<char>(64 << 10);
  ucontext_t own_{}, caller_{};
  Stack callers_stack_{};
  const std::function<void()>* thread_ = nullptr;
  bool waits_ = false;
};

Fibre& fibre(unsigned number) {
  static auto& all = *new std::vector<std::unique_ptr<Fibre>>;
  while (all.size() <= number) all.push_back(std::make_unique<Fibre>());
  return *all[number];
}

uint64_t barriers_passed = 0;

// Backwards by default, so that a kernel that counts on the order of the CPU's loops shows.
void run_block(const std::function<void()>& thread) {
  const unsigned count = position.block.x * position.block.y;
  const auto select = [&](unsigned turn) {
    const unsigned t = faults().threads_run_forwards ? turn : count - 1 - turn;
    position.thread_index = {t % position.block.x, t / position.block.x, 0};
  };
  select(0);
  if (!fibre(0).resume(thread)) {  // Without a barrier, the others need no stack of their own.
    for (unsigned turn = 1; turn < count; ++turn) select(turn), thread();
    return;
  }
  for (bool waiting = true;;) {
    for (unsigned turn = 1; turn < count; ++turn) {
      select(turn);
      if (fibre(turn).resume(thread) != waiting) diverged();
    }
    if (!waiting) return;
    ++barriers_passed;
    select(0);
    waiting = fibre(0).resume(thread);
  }
}

}  // namespace

Position position;

void barrier() {
  if (faults().skips_barriers) return;
  if (Fibre::running == nullptr) diverged();
  Fibre::running->pause(true);
}

// Two sets of slots take turns, so that no thread overwrites what another has yet to read.
float shuffle_xor(unsigned mask, float value, int gap) {
  constexpr int kWarp = 32;
  if (mask != ~0U || gap >= kWarp || position.block.x * position.block.y % kWarp != 0) diverged();
  static float slots[2][1024];
  float* const offered = slots[barriers_passed % 2];
  const unsigned thread = position.thread_index.y * position.block.x + position.thread_index.x;
  offered[thread] = value;
  barrier();
  return offered[thread ^ gap];
}

void launch(dim3 blocks, dim3 threads, cudaStream_t stream, std::function<void()> thread) {
  call([&] {
    const unsigned per_block = threads.x * threads.y * threads.z;
    require(per_block > 0 && per_block <= 1024 && blocks.x > 0 && blocks.y > 0 && blocks.y <= 65535 &&
                blocks.z * threads.z == 1,
            "bad launch configuration");
    ++counters().launches;
    enqueue(stream, [=, thread = std::move(thread)] {
      take_time(0.25F);
      for (unsigned b = blocks.x * blocks.y; b-- > 0;) {
        position = {blocks, threads, {b % blocks.x, b / blocks.x, 0}, {}};
        run_block(thread);
      }
    });
  });
}

}  // namespace stand_in

// NOLINTNEXTLINE(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* /*kernel*/, int /*threads*/,
                                                          size_t /*shared_bytes*/) {
  *blocks = 2;
  return cudaSuccess;
}

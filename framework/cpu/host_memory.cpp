#include <sys/mman.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include <dyseg/framework/cpu/backend.h>

namespace dyseg::cpu {

void* HostMemory::acquire(size_t bytes) {
  void* segment = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (segment == MAP_FAILED) return nullptr;  // NOLINT(performance-no-int-to-ptr)
  madvise(segment, bytes, MADV_HUGEPAGE);     // Only a hint: fewer page faults and TLB misses.
  return segment;
}

void HostMemory::release(void* segment, size_t bytes) {
  set_accessible(segment, bytes, true);
  munmap(segment, bytes);
}

size_t HostMemory::page_bytes() const { return static_cast<size_t>(getpagesize()); }

void HostMemory::set_accessible([[maybe_unused]] void* address, [[maybe_unused]] size_t bytes,
                                [[maybe_unused]] bool accessible) {
#ifdef __SANITIZE_ADDRESS__
  (accessible ? __asan_unpoison_memory_region : __asan_poison_memory_region)(address, bytes);
#endif
}

}  // namespace dyseg::cpu

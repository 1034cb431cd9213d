#pragma once

#include <dyseg/framework/memory/allocator.h>

namespace dyseg::cpu {

/// Pages straight from the kernel: what the cache releases leaves the process, which malloc does not promise.
class HostMemory : public RawMemory {
 public:
  void* acquire(size_t bytes) override;
  void release(void* segment, size_t bytes) override;
  size_t page_bytes() const override;
  void set_accessible(void* address, size_t bytes, bool accessible) override;
};

}  // namespace dyseg::cpu

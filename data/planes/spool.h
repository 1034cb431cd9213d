#pragma once

#include <optional>
#include <string>

#include <dyseg/data/images/cache/scratch_file.h>
#include <dyseg/framework/box.h>
#include <dyseg/framework/tensor.h>

namespace dyseg {

/// A plane that is written and read in boxes. It lies in a nameless file in `folder`, or without one in memory.
class Spool {
 public:
  Spool(Size2 size, size_t pixel_bytes, const std::optional<std::string>& folder);

  /// The pixels are dense rows.
  void write(const Box& box, const void* pixels);
  void read(const Box& box, void* pixels) const;

 private:
  size_t offset(const Box& box, int64_t row) const { return ((box.top + row) * width_ + box.left) * pixel_bytes_; }

  int64_t width_;
  size_t pixel_bytes_;
  Tensor memory_;
  std::optional<ScratchFile> file_;
};

}  // namespace dyseg

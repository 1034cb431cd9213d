#pragma once

#include <optional>
#include <string>

#include <dyseg/framework/box.h>
#include <dyseg/framework/tensor.h>

namespace dyseg {

/// `preferred` or, without one, the first of $TMPDIR, /var/tmp and the working directory that is a disk with `bytes`
/// free. Never tmpfs, which is memory.
std::optional<std::string> find_spill_folder(const std::string& preferred, size_t bytes);

/// A plane that is written and read in boxes. It lies in a nameless file in `folder`, or without one in memory.
class Spool {
 public:
  Spool(Size2 size, size_t pixel_bytes, const std::optional<std::string>& folder);
  ~Spool();
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;

  /// The pixels are dense rows.
  void write(const Box& box, const void* pixels);
  void read(const Box& box, void* pixels) const;

 private:
  size_t offset(const Box& box, int64_t row) const { return ((box.top + row) * width_ + box.left) * pixel_bytes_; }
  void check(bool succeeded) const;

  int64_t width_;
  size_t pixel_bytes_;
  std::string folder_;
  Tensor memory_;
  int descriptor_ = -1;
};

}  // namespace dyseg

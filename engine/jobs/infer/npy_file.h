#pragma once

#include <span>

#include <dyseg/framework/box.h>
#include <dyseg/framework/support/files.h>

namespace dyseg {

/// A .npy file of float32 [classes, height, width], which is filled in boxes.
class NpyFile {
 public:
  NpyFile(const std::string& path, int64_t classes, Size2 size);

  /// `values` are [classes, box.height, box.width].
  void write(const Box& box, std::span<const float> values);
  void finish() { file_.commit(); }

 private:
  OutputFile file_;
  Size2 size_;
};

}  // namespace dyseg

// NumPy's format, version 1: a signature, a 16-bit header length, then a header padded so that the data is aligned.
#include <fmt/core.h>

#include <dyseg/engine/jobs/infer/npy_file.h>

namespace dyseg {
namespace {

constexpr std::string_view kSignature("\x93NUMPY\x01\x00", 8);
constexpr size_t kDataStart = 128;
constexpr uint16_t kHeaderBytes = kDataStart - kSignature.size() - sizeof(uint16_t);

}  // namespace

NpyFile::NpyFile(const std::string& path, int64_t classes, Size2 size) : file_(path), size_(size) {
  const std::string header = fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}, {}), }}", classes,
                                         size.height, size.width);
  file_.write(kSignature);
  file_.write(&kHeaderBytes, sizeof kHeaderBytes);
  file_.write(fmt::format("{:<{}}\n", header, kHeaderBytes - 1));
}

void NpyFile::write(const Box& box, std::span<const float> values) {
  for (int64_t row = 0; row < std::ssize(values) / box.width; ++row) {
    const int64_t row_in_file = row / box.height * size_.height + box.top + row % box.height;
    file_.seek(kDataStart + sizeof(float) * (row_in_file * size_.width + box.left));
    file_.write(&values[row * box.width], sizeof(float) * box.width);
  }
}

}  // namespace dyseg

#include <cstring>

#include <dyseg/data/planes/spool.h>

namespace dyseg {

Spool::Spool(Size2 size, size_t pixel_bytes, const std::optional<std::string>& folder)
    : width_(size.width), pixel_bytes_(pixel_bytes) {
  const auto bytes = static_cast<int64_t>(size.area() * pixel_bytes);
  if (folder) {
    file_.emplace(*folder, bytes);
  } else {
    memory_ = empty({bytes}, Device::cpu(), DType::UInt8);
  }
}

void Spool::write(const Box& box, const void* pixels) {
  const size_t length = box.width * pixel_bytes_;
  for (int64_t row = 0; row < box.height; ++row) {
    const char* from = static_cast<const char*>(pixels) + row * length;
    if (file_) {
      file_->write(offset(box, row), from, length);
    } else {
      std::memcpy(memory_.mutable_data<uint8_t>() + offset(box, row), from, length);
    }
  }
}

void Spool::read(const Box& box, void* pixels) const {
  const size_t length = box.width * pixel_bytes_;
  for (int64_t row = 0; row < box.height; ++row) {
    char* to = static_cast<char*>(pixels) + row * length;
    if (file_) {
      file_->read(offset(box, row), to, length);
    } else {
      std::memcpy(to, memory_.data<uint8_t>() + offset(box, row), length);
    }
  }
}

}  // namespace dyseg

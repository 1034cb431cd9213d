#include <algorithm>
#include <cmath>

#include <zlib.h>

#include <dyseg/engine/weights/weight_loading.h>

namespace dyseg {
namespace {

constexpr const char* kChecksumKey = "dyseg_checksum";

std::string checksum_of(const WeightFile& content) {
  uLong sum = 0;
  const auto add = [&](const void* bytes, size_t count) {
    if (count > 0) sum = crc32_z(sum, static_cast<const Bytef*>(bytes), count);
  };
  for (const auto& [key, text] : content.metadata) {
    if (key == kChecksumKey) continue;
    for (const std::string& part : {key, text}) add(part.c_str(), part.size() + 1);
  }
  for (const auto& [name, tensor] : content.tensors) {
    add(name.c_str(), name.size() + 1);
    const Tensor logical = empty({tensor.count()}, Device::cpu(), tensor.dtype());
    tensor.read_logical(logical.mutable_raw());
    add(logical.raw(), logical.bytes());
  }
  return fmt::format("{:08x}", sum);
}

bool is_finite(const Tensor& x) {
  return x.dtype() != DType::Float32 ||
         std::all_of(x.data(), x.data() + x.count(), [](float value) { return std::isfinite(value); });
}

}  // namespace

void write_sealed(const std::string& path, WeightFile content) {
  content.metadata[kChecksumKey] = checksum_of(content);
  write_safetensors(path, content);
}

WeightFile read_intact(const std::string& path) {
  WeightFile file = read_weights(path);
  for (const auto& [name, tensor] : file.tensors) {
    if (!is_finite(tensor))
      throw InputError("{}: tensor '{}' holds a NaN or an infinity. Take an earlier checkpoint, or another copy.", path,
                       name);
  }
  if (file.metadata.contains(kChecksumKey) && file.metadata.at(kChecksumKey) != checksum_of(file)) {
    throw InputError(
        "{}: the file has changed since dyseg wrote it, as its checksum shows. Take another copy. If you changed it "
        "yourself, remove '{}' from its metadata.",
        path, kChecksumKey);
  }
  return file;
}

}  // namespace dyseg

// The format: a 64-bit header length, a JSON header, then the tensors' bytes.
#include <nlohmann/json.hpp>

#include <dyseg/framework/support/files.h>
#include <dyseg/framework/weights/weight_files.h>

namespace dyseg {
namespace {

using Json = nlohmann::json;

constexpr uint64_t kLengthBytes = sizeof(uint64_t);
constexpr uint64_t kLargestHeader = 16 << 20;
constexpr const char* kMetadataKey = "__metadata__";

Json read_header(const InputFile& file, uint64_t& data_start) {
  uint64_t length = 0;
  if (file.size() < kLengthBytes) throw Error("it has only {} bytes", file.size());
  file.read(0, &length, kLengthBytes);
  if (length > kLargestHeader) throw Error("its header claims {} bytes; the limit is {}", length, kLargestHeader);
  if (length > file.size() - kLengthBytes) throw Error("it is truncated inside its header");
  data_start = kLengthBytes + length;
  const auto limit_depth = [](int depth, Json::parse_event_t /*event*/, Json& /*parsed*/) {
    if (depth > 4) throw Error("its header is nested too deeply");
    return true;
  };
  Json header = Json::parse(file.head(data_start).substr(kLengthBytes), limit_depth);
  if (!header.is_object()) throw Error("its header is not a JSON object");
  return header;
}

/// `unclaimed` counts down the data bytes, so that overlapping tensors cannot multiply a small file.
Tensor read_tensor(const InputFile& file, uint64_t data_start, const Json& entry, uint64_t& unclaimed) {
  const StoredType& type = StoredType::named(entry.at("dtype").get<std::string>());
  const auto [begin, end] = entry.at("data_offsets").get<std::pair<uint64_t, uint64_t>>();
  if (begin > end || end > file.size() - data_start) throw Error("its data ends past the file, which is truncated");
  if (end - begin > unclaimed) throw Error("its data overlaps another tensor's");
  unclaimed -= end - begin;
  const Shape shape = checked_shape(entry.at("shape").get<std::vector<int64_t>>(), type, end - begin);
  const Tensor bytes = empty({static_cast<int64_t>(end - begin)}, Device::cpu(), DType::UInt8);
  file.read(data_start + begin, bytes.mutable_raw(), bytes.bytes());
  return decode_array(shape, type, bytes.raw());
}

WeightFile read_content(const std::string& path, bool with_tensors) {
  const InputFile file(path);
  std::string part = "the safetensors file";
  try {
    uint64_t data_start = 0;
    const Json header = read_header(file, data_start);
    uint64_t unclaimed = file.size() - data_start;
    WeightFile content;
    for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
      part = fmt::format("tensor '{}'", name);
      if (name == kMetadataKey) {
        content.metadata = entry.get<Metadata>();
      } else if (with_tensors) {
        content.tensors.emplace(name, read_tensor(file, data_start, entry, unclaimed));
      }
    }
    return content;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    throw InputError("{}: cannot read {}: {}", path, part, error.what());
  } catch (const Json::exception& error) {
    throw InputError("{}: cannot read {}: the header is damaged ({})", path, part, error.what());
  }
}

}  // namespace

WeightFile read_safetensors(const std::string& path) { return read_content(path, true); }
Metadata read_safetensors_metadata(const std::string& path) { return read_content(path, false).metadata; }

void write_safetensors(const std::string& path, const WeightFile& content) {
  Json header = Json::object();
  if (!content.metadata.empty()) header[kMetadataKey] = content.metadata;
  uint64_t offset = 0;
  for (const auto& [name, tensor] : content.tensors) {
    header[name] = {{"dtype", StoredType::of(tensor.dtype()).safetensors_name},
                    {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())},
                    {"data_offsets", {offset, offset + tensor.bytes()}}};
    offset += tensor.bytes();
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');  // Aligns the data, for readers that map the file.
  const uint64_t length = text.size();

  OutputFile file(path);
  file.write(&length, kLengthBytes);
  file.write(text);
  for (const auto& [name, tensor] : content.tensors) {
    const Tensor logical = empty({tensor.count()}, Device::cpu(), tensor.dtype());
    tensor.read_logical(logical.mutable_raw());
    file.write(logical.raw(), logical.bytes());
  }
  file.commit(OutputFile::Commit::Durable);
}

WeightFile read_weights(const std::string& path) {
  const std::string head = InputFile(path).head(kLengthBytes + 1);
  if (head.starts_with("PK\x03\x04")) {
    throw InputError("{}: this is a zip archive or a PyTorch file. dyseg reads .safetensors and .pdparams.", path);
  }
  if (head.starts_with("\x1f\x8b\x08")) {
    throw InputError("{}: this is a compressed archive. Unpack it, and name the model.pdparams inside.", path);
  }
  // A header length can start like a pickle, but only safetensors has a brace after it.
  const bool is_pickle = head.starts_with('\x80') && !head.ends_with(std::string_view("\0{", 2));
  return is_pickle ? WeightFile{read_pdparams(path), {}, true} : read_safetensors(path);
}

}  // namespace dyseg

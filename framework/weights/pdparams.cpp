// Finds the NumPy arrays in a parsed pickle.
#include <dyseg/framework/backend/memory_limit.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/weights/pickle.h>
#include <dyseg/framework/weights/weight_files.h>

namespace dyseg {
namespace {

using Kind = PickleObject::Kind;

bool is_call(const PickleObject& object, std::string_view name) {
  return object.kind == Kind::Call && object.callee->kind == Kind::Global && object.callee->text == name;
}

const PickleObject& item(const PickleObject* container, size_t index) {
  if (container == nullptr || index >= container->items.size()) throw Error("it is not laid out as a NumPy array");
  return *container->items[index];
}

/// Protocol 2 has no bytes, so it stores text whose code points are the bytes, in UTF-8.
std::string array_bytes(const PickleObject& data) {
  if (data.kind == Kind::Bytes) return std::string(data.text);
  if (is_call(data, "bytes")) return {};
  if (!is_call(data, "encode")) throw Error("its elements are not plain numbers");
  const std::string_view text = item(data.arguments, 0).text;
  std::string bytes;
  bytes.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    const auto lead = static_cast<uint8_t>(text[i]);
    if (lead >= 0x80 && ((lead & 0xfe) != 0xc2 || ++i == text.size())) throw Error("its data is damaged");
    bytes.push_back(static_cast<char>(lead < 0x80 ? lead : (lead << 6) | (text[i] & 0x3f)));
  }
  return bytes;
}

/// An array's state is (version, shape, dtype, Fortran order, data).
Tensor to_tensor(const PickleObject& array) {
  const PickleObject& dtype = item(array.state, 2);
  const StoredType& type = StoredType::named(item(dtype.arguments, 0).text);
  if (item(dtype.state, 1).text == ">") throw Error("it is big-endian");
  if (item(array.state, 3).integer != 0) throw Error("it is in Fortran order. Save numpy.ascontiguousarray of it.");
  std::vector<int64_t> extents;
  for (const PickleObject* extent : item(array.state, 1).items) extents.push_back(extent->integer);
  const PickleObject& data = item(array.state, 4);
  const HostReservation reservation(is_call(data, "encode") ? item(data.arguments, 0).text.size() : data.text.size());
  const std::string bytes = array_bytes(data);
  return decode_array(checked_shape(extents, type, bytes.size()), type, bytes.data());
}

/// The array in one of the three forms that paddle.save writes, or null for any other value.
const PickleObject* find_array(const PickleObject& value) {
  const PickleObject* inner = &value;
  if (is_call(value, "tuple")) inner = &item(&item(value.arguments, 0), 1);  // tuple((internal name, array))
  if (is_call(value, "eval")) inner = &item(&item(value.arguments, 1), 1);   // eval("data", {"data": array})
  return is_call(*inner, "_reconstruct") ? inner : nullptr;
}

}  // namespace

NamedTensors read_pdparams(const std::string& path) {
  const HostReservation reservation(InputFile(path).size());
  const std::string bytes = read_file(path);
  std::string part = "the Paddle weights";
  try {
    const Pickle pickle(bytes);
    const PickleObject& root = pickle.root();
    if (root.kind != Kind::Dict && !is_call(root, "OrderedDict")) throw Error("the file holds no state dict");
    NamedTensors tensors;
    std::map<const PickleObject*, Tensor> decoded;  // A layer that is registered twice is stored once.
    for (size_t i = 0; i + 1 < root.items.size(); i += 2) {
      const std::string name(root.items[i]->text);
      part = fmt::format("tensor '{}'", name);
      if (const PickleObject* array = find_array(*root.items[i + 1])) {
        if (!decoded.contains(array)) decoded.emplace(array, to_tensor(*array));
        tensors.insert_or_assign(name, decoded.at(array));
      }
    }
    return tensors;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    throw InputError("{}: cannot read {}: {}", path, part, error.what());
  }
}

}  // namespace dyseg

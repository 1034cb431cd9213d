#pragma once

#include <algorithm>
#include <cstring>
#include <map>

#include "cudnn_tensor.h"

namespace stand_in {

using Attribute = cudnnBackendAttributeName_t;

struct Descriptor {
  template <class T>
  std::vector<T> all(Attribute name) const {
    require(attributes.contains(name), "a required attribute is not set");
    const std::string& bytes = attributes.at(name);
    std::vector<T> values(bytes.size() / sizeof(T));  // NOLINT(bugprone-sizeof-expression)
    std::memcpy(static_cast<void*>(values.data()), bytes.data(), bytes.size());
    return values;
  }

  template <class T>
  T one(Attribute name) const {
    return all<T>(name).at(0);
  }

  /// It may have been destroyed, which AddressSanitizer then reports.
  const Descriptor& part(Attribute name) const {
    const Descriptor& found = *one<Descriptor*>(name);
    require(found.finalized, "a part is not finalized");
    return found;
  }

  cudnnBackendDescriptorType_t type;
  std::map<Attribute, std::string> attributes = {};
  bool finalized = false;
  const Descriptor* graph = nullptr;  // Of an engine, or of its config.
  int engine = -1;
};

inline View view_of(const Descriptor& tensor) {
  View view{.type = tensor.one<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE)};
  const auto extents = tensor.all<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS);
  const auto strides = tensor.all<int64_t>(CUDNN_ATTR_TENSOR_STRIDES);
  require(extents.size() == 4 && strides.size() == 4 && std::ranges::min(extents) > 0 && std::ranges::min(strides) > 0,
          "bad dimensions or strides");
  std::ranges::copy(extents, view.extents.begin());
  std::ranges::copy(strides, view.strides.begin());
  return view;
}

}  // namespace stand_in

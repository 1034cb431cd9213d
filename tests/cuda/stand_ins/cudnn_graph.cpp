// cuDNN's graph API, for one convolution a graph. It computes from the descriptors and pointers alone.
#include <algorithm>
#include <cstring>
#include <map>

#include "cudnn_tensor.h"

using namespace stand_in;  // NOLINT(google-build-using-namespace)

namespace {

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

struct Engine {
  std::vector<cudnnBackendNumericalNote_t> notes;
  int64_t workspace_bytes;
};

constexpr int kCompiledAtRunTime = 2;
constexpr int kFallback = 4;

const Engine& engine(int number) {
  static const std::vector<Engine> all{
      {{CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}, 4096},
      {{CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, 4096},
      {{}, 0},
      {{}, 3 << 20},
      {{}, 0}};
  return all.at(number);
}

View view_of(const Descriptor& tensor) {
  View view{.type = tensor.one<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE)};
  const auto extents = tensor.all<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS);
  const auto strides = tensor.all<int64_t>(CUDNN_ATTR_TENSOR_STRIDES);
  require(extents.size() == 4 && strides.size() == 4 && std::ranges::min(extents) > 0 && std::ranges::min(strides) > 0,
          "bad dimensions or strides");
  std::ranges::copy(extents, view.extents.begin());
  std::ranges::copy(strides, view.strides.begin());
  return view;
}

struct Convolution {
  enum Role { kInput, kWeight, kOutput };

  explicit Convolution(const Descriptor& operation) {
    std::array names{CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
    if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) {
      written = kInput;
      names = {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
               CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
               CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
    } else if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR) {
      written = kWeight;
      names = {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
               CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
               CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};
    }
    for (int role = 0; role < 3; ++role) {
      const Descriptor& tensor = operation.part(names[role]);
      views[role] = view_of(tensor);
      ids[role] = tensor.one<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID);
      alignments[role] = tensor.one<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT);
      require(views[role].type == views[0].type, "x, w and y differ in type");
    }
    const Descriptor& geometry = operation.part(names[3]);
    require(geometry.one<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT,
            "the compute type must be float");
    require(geometry.one<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION,
            "the filter would be flipped");
    padding = geometry.all<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
    stride = geometry.all<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
    dilation = geometry.all<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS);
    alpha = operation.one<float>(names[4]);
    beta = operation.one<float>(names[5]);
    const auto& [x, w, y] = views;
    require(x.extents[0] == y.extents[0] && w.extents[0] == y.extents[1] && x.extents[1] % w.extents[1] == 0,
            "the channels do not match");
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t padded =
          x.extents[2 + axis] + padding.at(axis) + geometry.all<int64_t>(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS).at(axis);
      require(y.extents[2 + axis] == (padded - dilation.at(axis) * (w.extents[2 + axis] - 1) - 1) / stride.at(axis) + 1,
              "the output size is wrong");
    }
  }

  void run(bool as_tf32) const {
    std::array<std::vector<float>, 3> values;
    for (int role = 0; role < 3; ++role) {
      values[role] = role == written ? std::vector<float>(views[role].count()) : views[role].load();
      if (as_tf32) std::ranges::transform(values[role], values[role].begin(), rounded_to_tf32);
    }
    const auto [batch, channels, height, width] = views[kInput].extents;
    const auto [filters, group_channels, rows, columns] = views[kWeight].extents;
    const int64_t plane = views[kOutput].extents[2] * views[kOutput].extents[3];
    for (int64_t tap = 0; tap < views[kWeight].count(); ++tap) {
      const int64_t filter = tap / columns / rows / group_channels;
      const int64_t channel =
          filter / (filters * group_channels / channels) * group_channels + tap / columns / rows % group_channels;
      for (int64_t n = 0; n < batch; ++n) {
        apply_tap(&values[kInput][(n * channels + channel) * height * width], values[kWeight][tap],
                  &values[kOutput][(n * filters + filter) * plane], tap / columns % rows * dilation[0] - padding[0],
                  tap % columns * dilation[1] - padding[1]);
      }
    }
    views[written].store(values[written], alpha, beta);
  }

  // These are the stand-in's own arrays, so the sanitizers would only cost time here.
  [[gnu::no_sanitize("address", "undefined")]] void apply_tap(float* x, float& w, float* y, int64_t top,
                                                              int64_t left) const {
    const int64_t height = views[kInput].extents[2];
    const int64_t width = views[kInput].extents[3];
    const int64_t rows = views[kOutput].extents[2];
    const int64_t columns = views[kOutput].extents[3];
    const int64_t down = stride[0];
    const int64_t across = stride[1];
    for (int64_t i = 0, row = top; i < rows; ++i, row += down) {
      for (int64_t j = 0, column = left; j < columns && row >= 0 && row < height; ++j, column += across) {
        if (column < 0 || column >= width) continue;
        if (written == kOutput) y[i * columns + j] += x[row * width + column] * w;
        if (written == kInput) x[row * width + column] += y[i * columns + j] * w;
        if (written == kWeight) w += x[row * width + column] * y[i * columns + j];
      }
    }
  }

  Role written = kOutput;
  std::array<View, 3> views;
  std::array<int64_t, 3> ids{}, alignments{};
  std::vector<int64_t> padding, stride, dilation;
  float alpha, beta;
};

Descriptor& of(cudnnBackendDescriptor_t handle) {
  if (handle == nullptr) throw Refusal{"a descriptor is null"};
  return *static_cast<Descriptor*>(handle);
}

size_t bytes_of(cudnnBackendAttributeType_t type) {
  const bool wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_HANDLE ||
                    type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  return wide ? 8 : 4;
}

int64_t read_attribute(const Descriptor& from, Attribute name, int64_t capacity, void* values) {
  const auto give = [&]<class T>(const std::vector<T>& items) {
    std::copy_n(items.begin(), std::min(capacity, std::ssize(items)), static_cast<T*>(values));
    return std::ssize(items);
  };
  const auto fill = [&](int64_t i, const Descriptor* graph, int number) {
    Descriptor& result = of(static_cast<cudnnBackendDescriptor_t*>(values)[i]);
    result = {result.type, {}, true, graph, number};
  };
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    const bool fallback = from.one<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE) == CUDNN_HEUR_MODE_FALLBACK;
    const int count = fallback ? 1 : kFallback;
    for (int i = 0; i < count && i < capacity; ++i)
      fill(i, &from.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH), fallback ? kFallback : i);
    return count;
  }
  if (name == CUDNN_ATTR_ENGINECFG_ENGINE) return fill(0, from.graph, from.engine), 1;
  if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) return give(engine(from.engine).notes);
  if (name == CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE)
    return give(std::vector(from.engine == kCompiledAtRunTime ? 1 : 0, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION));
  require(name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, "this attribute cannot be read");
  return give(std::vector{engine(from.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).engine).workspace_bytes});
}

void execute(cudnnHandle_t handle, const Descriptor& plan, const Descriptor& pack) {
  require(plan.finalized && pack.finalized && plan.one<cudnnHandle_t>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE) == handle,
          "the plan or the pack is not ready");
  const Descriptor& config = plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  require(config.engine != faults().failing_engine, "the engine failed");
  Convolution convolution(config.graph->part(CUDNN_ATTR_OPERATIONGRAPH_OPS));
  const auto ids = pack.all<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  for (int role = 0; role < 3; ++role) {
    const auto id = std::ranges::find(ids, convolution.ids[role]);
    require(id != ids.end(), "a tensor has no pointer");
    const void* pointer = pack.all<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(id - ids.begin());
    convolution.views[role] = convolution.views[role].bound_to(pointer, convolution.alignments[role]);
  }
  void* workspace = pack.one<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  const Engine& chosen = engine(config.engine);
  if (chosen.workspace_bytes > 0) require_device_memory(workspace, chosen.workspace_bytes, 16);
  counters().last_engine = config.engine;
  enqueue(handle->stream, [=, &chosen] {
    for (const int64_t at : {int64_t{0}, chosen.workspace_bytes - 1}) {
      if (chosen.workspace_bytes > 0) static_cast<char*>(workspace)[at] = 1;
    }
    convolution.run(!chosen.notes.empty());
  });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* created) {
  *created = new Descriptor{type};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  delete static_cast<Descriptor*>(descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, Attribute name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  return checked(CUDNN_STATUS_BAD_PARAM, [&] {
    require(!of(descriptor).finalized && count > 0, "the descriptor is finalized, or there is nothing to set");
    of(descriptor).attributes[name].assign(static_cast<const char*>(values), count * bytes_of(type));
  });
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, Attribute name,
                                       cudnnBackendAttributeType_t /*type*/, int64_t capacity, int64_t* count,
                                       void* values) {
  return checked(CUDNN_STATUS_BAD_PARAM, [&] {
    require(of(descriptor).finalized, "the descriptor is not finalized");
    *count = read_attribute(of(descriptor), name, capacity, values);
  });
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  return checked(CUDNN_STATUS_BAD_PARAM, [&] {
    Descriptor& own = of(descriptor);
    if (own.type == CUDNN_BACKEND_TENSOR_DESCRIPTOR) view_of(own);
    if (own.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      static_cast<void>(Convolution(own.part(CUDNN_ATTR_OPERATIONGRAPH_OPS)));
    own.finalized = true;
  });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t pack) {
  return checked(CUDNN_STATUS_EXECUTION_FAILED, [&] { execute(handle, of(plan), of(pack)); });
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

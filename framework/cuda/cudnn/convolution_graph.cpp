#include <optional>

#include <dyseg/framework/cuda/cudnn/convolution_plan.h>
#include <dyseg/framework/cuda/cudnn/descriptor.h>

namespace dyseg::cuda {
namespace {

using Pass = Convolution::Pass;

// A tensor keeps its id in all passes, whether it holds values or their gradient.
constexpr int64_t kInputId = 'x';
constexpr int64_t kWeightId = 'w';
constexpr int64_t kOutputId = 'y';
constexpr int64_t kAddendId = 'z';
constexpr int64_t kShiftId = 'b';

struct PassAttributes {
  cudnnBackendDescriptorType_t operation;
  Descriptor::Attribute x, w, y, geometry, alpha, beta;
};

PassAttributes attributes_of(Pass pass) {
  if (pass == Pass::Forward) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
  }
  if (pass == Pass::DataGradient) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
  }
  return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};
}

StridedLayout layout_of(const Shape& shape) {
  return {{shape.begin(), shape.end()}, {shape.stride(0), shape.stride(1), shape.stride(2), shape.stride(3)}};
}

// cuDNN takes the group count from the channels of x and w.
Descriptor describe_geometry(const Convolution& c) {
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {c.padding.height, c.padding.width})
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {c.end_padding().height, c.end_padding().width})
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {c.dilation.height, c.dilation.width})
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {c.stride.height, c.stride.width})
      .finalize();
}

}  // namespace

std::string ConvolutionKind::describe() const {
  std::string text;
  for (const int64_t number : convolution.key(pass)) text += fmt::format("{} ", number);
  return fmt::format("{}{} {:d}{:d}{:d}{:d}", text, name_of(dtype), fusion.accumulates, fusion.adds, fusion.shifts,
                     fusion.relu);
}

Descriptor describe_graph(const ConvolutionKind& kind, cudnnHandle_t handle) {
  const Convolution& c = kind.convolution;
  // Only this order has precompiled engines.
  std::vector<std::optional<Descriptor>> steps;
  if (kind.fusion.adds) steps.emplace_back(describe_tensor(layout_of(c.y), kind.dtype, kAddendId));
  if (kind.fusion.shifts) steps.emplace_back(describe_tensor(layout_of({1, c.y[1], 1, 1}), kind.dtype, kShiftId));
  if (kind.fusion.relu) steps.emplace_back();
  std::vector<Descriptor> results;
  for (int64_t id = 1; id <= std::ssize(steps); ++id)
    results.push_back(describe_tensor(layout_of(c.y), DType::Float32, id, Held::Virtual));
  results.push_back(describe_tensor(layout_of(c.y), kind.dtype, kOutputId));

  const PassAttributes names = attributes_of(kind.pass);
  std::vector<Descriptor> operations;
  operations.emplace_back(names.operation)
      .set(names.x, describe_tensor(layout_of(c.x), kind.dtype, kInputId))
      .set(names.w, describe_tensor(layout_of(c.w), kind.dtype, kWeightId))
      .set(names.y, results[0])
      .set(names.geometry, describe_geometry(c))
      .set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
      .set(names.beta, CUDNN_TYPE_FLOAT, kind.fusion.accumulates ? 1.0F : 0.0F)
      .finalize();
  for (size_t i = 0; i < steps.size(); ++i) {
    const cudnnPointwiseMode_t mode = steps[i] ? CUDNN_POINTWISE_ADD : CUDNN_POINTWISE_RELU_FWD;
    operations.push_back(describe_pointwise(mode, results[i], steps[i], results[i + 1]));
  }
  return describe_operations(operations, handle);
}

Descriptor describe_pointers(const Operands& operands, Fusion fusion, const Tensor& workspace) {
  Addresses addresses{{kInputId, operands.x.raw()}, {kWeightId, operands.w.raw()}, {kOutputId, operands.y.raw()}};
  if (fusion.adds) addresses[kAddendId] = operands.epilogue.addend.raw();
  if (fusion.shifts) addresses[kShiftId] = operands.epilogue.shift.raw();
  return describe_addresses(addresses, workspace);
}

}  // namespace dyseg::cuda

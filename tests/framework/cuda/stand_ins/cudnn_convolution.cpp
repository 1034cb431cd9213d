#include "cudnn_convolution.h"

#include <dnnl.h>

namespace stand_in {

Convolution::Operand::Operand(const Descriptor& tensor)
    : view(view_of(tensor)),
      id(tensor.one<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
      alignment(tensor.one<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)),
      is_virtual(tensor.one<uint8_t>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0) {}

Convolution::Convolution(const Descriptor& graph) {
  for (const Descriptor* operation : graph.all<Descriptor*>(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
    require(operation->finalized, "an operation is not finalized");
    operands_.empty() ? read_convolution(*operation) : read_step(*operation);
  }
  for (const Operand& operand : operands_)
    require(!operand.is_virtual && operand.view.type == operands_[0].view.type,
            "x, w and y are not stored in one type");
}

void Convolution::read_convolution(const Descriptor& operation) {
  std::array names{CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
  if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) {
    written_ = kInput;
    names = {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
  } else if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR) {
    written_ = kWeight;
    names = {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};
  }
  for (int role = 0; role < 3; ++role) operands_.emplace_back(operation.part(names[role]));
  const Descriptor& geometry = operation.part(names[3]);
  require(geometry.one<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT,
          "the compute type must be float");
  require(geometry.one<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION,
          "the filter would be flipped");
  padding_ = geometry.all<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
  stride_ = geometry.all<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
  dilation_ = geometry.all<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS);
  alpha_ = operation.one<float>(names[4]);
  beta_ = operation.one<float>(names[5]);
  const View& x = operands_[kInput].view;
  const View& w = operands_[kWeight].view;
  const View& y = operands_[kOutput].view;
  require(x.extents[0] == y.extents[0] && w.extents[0] == y.extents[1] && x.extents[1] % w.extents[1] == 0,
          "the channels do not match");
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t padded =
        x.extents[2 + axis] + padding_.at(axis) + geometry.all<int64_t>(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS).at(axis);
    require(y.extents[2 + axis] == (padded - dilation_.at(axis) * (w.extents[2 + axis] - 1) - 1) / stride_.at(axis) + 1,
            "the output size is wrong");
  }
}

void Convolution::read_step(const Descriptor& operation) {
  const Operand before = operands_[kOutput];
  require(written_ == kOutput && before.is_virtual &&
              Operand(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_XDESC)).id == before.id,
          "a pointwise operation does not read the virtual result of the one before");
  operands_[kOutput] = Operand(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC));
  require(operands_[kOutput].view.extents == before.view.extents, "a pointwise operation changes the size");
  const auto mode =
      operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR).one<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
  require(mode == CUDNN_POINTWISE_ADD || mode == CUDNN_POINTWISE_RELU_FWD, "this pointwise mode is not supported");
  if (mode == CUDNN_POINTWISE_RELU_FWD) return steps_.emplace_back().reset();
  const Operand added(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC));
  require(
      added.view.extents == before.view.extents || added.view.extents == View::Index{1, before.view.extents[1], 1, 1},
      "an addend is neither of the result's size nor one number for each channel");
  steps_.emplace_back(added);
}

bool Convolution::has_precompiled_engines() const {
  const View* last_added = nullptr;
  for (const std::optional<Operand>& step : steps_) {
    if (!step) continue;
    if (step->view.type != operands_[kInput].view.type) return false;
    last_added = &step->view;
  }
  return steps_.empty() || (last_added != nullptr && last_added->count() == last_added->extents[1]);
}

void Convolution::bind(const Descriptor& pack) {
  const auto ids = pack.all<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  size_t bound = 0;
  const auto bind_one = [&](Operand& operand) {
    const auto id = std::ranges::find(ids, operand.id);
    require(id != ids.end(), "a tensor has no pointer");
    const void* pointer = pack.all<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(id - ids.begin());
    operand.view = operand.view.bound_to(pointer, operand.alignment);
    ++bound;
  };
  for (Operand& operand : operands_) bind_one(operand);
  for (std::optional<Operand>& step : steps_) {
    if (step) bind_one(*step);
  }
  require(bound == ids.size(), "a pointer has no tensor");
}

template <class Visitor>
void Convolution::visit_taps(const Visitor& visit) const {
  const auto [batch, channels, height, width] = operands_[kInput].view.extents;
  const auto [filters, group_channels, rows, columns] = operands_[kWeight].view.extents;
  const int64_t down = operands_[kOutput].view.extents[2];
  const int64_t across = operands_[kOutput].view.extents[3];
  const int64_t step = stride_[1];
  for (int64_t line = 0; line < channels * rows * columns * down; ++line) {
    const int64_t tap = line / down;
    const int64_t y = line % down * stride_[0] + tap / columns % rows * dilation_[0] - padding_[0];
    const int64_t first = (tap / columns / rows * height + y) * width;
    for (int64_t j = 0, x = tap % columns * dilation_[1] - padding_[1]; j < across && y >= 0 && y < height;
         ++j, x += step) {
      if (x >= 0 && x < width) visit(line * across + j, first + x);
    }
  }
}

void Convolution::run(bool as_tf32) const {
  std::array<std::vector<float>, 3> values;
  for (int role = 0; role < 3; ++role) {
    values[role] = role == written_ ? std::vector<float>(operands_[role].view.count()) : operands_[role].view.load();
    if (as_tf32) std::ranges::transform(values[role], values[role].begin(), rounded_to_tf32);
  }
  const auto [batch, filters, down, across] = operands_[kOutput].view.extents;
  const int64_t groups = operands_[kInput].view.extents[1] / operands_[kWeight].view.extents[1];
  const int64_t own_filters = filters / groups;
  const int64_t taps = operands_[kWeight].view.count() / filters;
  const int64_t plane = down * across;
  const int64_t images = written_ == kWeight && faults().loses_an_image ? batch - 1 : batch;
  for (int64_t n = 0; n < images; ++n) {
    float* x = &values[kInput][n * operands_[kInput].view.count() / batch];
    std::vector<float> unrolled(groups * taps * plane);
    float* const patches = unrolled.data();
    if (written_ != kInput) visit_taps([&](int64_t i, int64_t at) { patches[i] = x[at]; });
    for (int64_t group = 0; group < groups; ++group) {
      float* in = patches + group * taps * plane;
      float* w = &values[kWeight][group * own_filters * taps];
      float* y = &values[kOutput][(n * filters + group * own_filters) * plane];
      if (written_ == kOutput) dnnl_sgemm('N', 'N', own_filters, plane, taps, 1, w, taps, in, plane, 0, y, plane);
      if (written_ == kInput) dnnl_sgemm('T', 'N', taps, plane, own_filters, 1, w, taps, y, plane, 0, in, plane);
      if (written_ == kWeight) dnnl_sgemm('N', 'T', own_filters, taps, plane, 1, y, plane, in, plane, 1, w, taps);
    }
    if (written_ == kInput) visit_taps([&](int64_t i, int64_t at) { x[at] += patches[i]; });
  }
  finish(values[kOutput]);
  operands_[written_].view.store(values[written_], alpha_, beta_);
}

void Convolution::finish(std::vector<float>& y) const {
  for (const std::optional<Operand>& step : steps_) {
    const std::vector<float> added = step ? step->view.load() : std::vector<float>();
    const size_t run =
        added.size() == y.size() ? 1 : operands_[kOutput].view.extents[2] * operands_[kOutput].view.extents[3];
    for (size_t i = 0; i < y.size(); ++i) y[i] = step ? y[i] + added[i / run % added.size()] : std::max(y[i], 0.0F);
  }
}

}  // namespace stand_in

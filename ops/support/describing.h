// What the built-in ops' descriptions have in common.
#pragma once

#include <dyseg/framework/op_description.h>
#include <dyseg/ops/ops.h>

namespace dyseg {

using exact::Array;
using exact::Arrays;
using exact::Index;
using Drawn = OpCase::Input::Kind;
using Integers = std::vector<int64_t>;

/// What `add` makes of each of a few feature maps, which between them take every path of a kernel.
OpCases on_maps(void (*add)(OpCases& cases, const Shape& x));
/// The same, with a matrix and a tensor of three axes.
OpCases on_any_shape(void (*add)(OpCases& cases, const Shape& x));
/// One input and no attributes.
OpCases single_inputs();
/// Two that broadcast.
OpCases operand_pairs();
/// For logits of the shape `x`.
OpCase::Input labels_for(const Shape& x);

/// Another op's reference.
Array exactly(std::string_view op, const Arrays& inputs, const Attributes& attributes = {});

/// The integers from 0 to below `end`, an int64 scalar.
std::string range_form(OnnxWriter& writer, const std::string& end);

/// As Reach::of_pixel(), for ops whose inputs of fewer axes broadcast against the rows and columns.
Reach broadcast_reach(const OpCall& call);
/// Of an op that mixes positions along its attribute "axis" only.
Reach axis_reach(const OpCall& call);

/// Of an op over the axes that its attributes list. Only a reduction of both rows and columns is pooled.
Attributes axes_attributes(const std::vector<int>& axes);
std::vector<int> axes_of(const Attributes& attributes);
Reach reduction_reach(const OpCall& call);
OpCases reduction_cases();
Array exact_reduction(const Array& x, const std::vector<int>& axes, double first, double (*join)(double, double));

// Of the two poolings.
Attributes pool_attributes(const PoolOptions& options);
PoolOptions pool_options(const Attributes& attributes);
Reach pool_reach(const OpCall& call);
std::string pool_form(const char* type, const OpCall& call, OnnxWriter& writer);
OpCases pool_cases();
/// `reduce` gets the cells of each window that lie inside the plane.
Array exact_pool(const Array& x, const Attributes& attributes, double (*reduce)(const std::vector<double>& cells));

// Of the convolutions.
Attributes conv_attributes(const ConvOptions& options);
ConvOptions conv_options(const Attributes& attributes);
std::vector<OnnxWriter::Setting> conv_settings(const Attributes& attributes);

/// Batch norm of `x` by the running statistics, with the four vectors from inputs[first] on and any shortcut after
/// them.
Array exact_norm_of(const Array& x, const Arrays& inputs, size_t first, const Attributes& attributes);

// Of the resizes, whose attributes are height, width and align_corners.
Attributes resize_attributes(Size2 size, bool align_corners);
Size2 resized_plane(const Attributes& attributes);
OpCases resize_cases();
/// `plane` is an int64 vector; without it, the attributes'.
std::string resize_form(const char* mode, const OpCall& call, OnnxWriter& writer, std::string plane = "");
/// Where pixel j of `out` lies among those of `in`.
double exact_position(int64_t j, int64_t in, int64_t out, bool align_corners);

}  // namespace dyseg

// ConvTranspose2d and convolving are both linear, so they can change places. Each of the nine taps is applied to a
// level's few cells, and the nine results are enlarged, shifted by their tap and added. That is exact, zero padding
// included.
#include <cmath>

#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/ops/nn/batch_norm/folded_norm.h>
#include <dyseg/ops/support/axis_map.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>
#include <dyseg/ops/support/internal_ops.h>
#include <dyseg/ops/support/precision.h>

namespace dyseg {
namespace {

using Pass = Convolution::Pass;

constexpr int64_t kSide = 3;
constexpr int64_t kTaps = kSide * kSide;

/// Enlarges along an axis that holds kSide taps for each cell. Tap t of output j reads position j + t - 1.
struct ShiftedTaps {
  ShiftedTaps(const LinearTaps& whole, int64_t first, int64_t count)
      : resize(whole.part(0, whole.in, first, count)), in(kSide * whole.in), out(count) {}

  DYSEG_HD Range sources(int64_t j) const {
    return {kSide * resize.sources(j - 1).begin, kSide * resize.sources(j + 1).end};
  }
  DYSEG_HD Range readers(int64_t k) const {
    const Range unshifted = resize.readers(k / kSide);
    return {at_least(unshifted.begin - 1, 0), at_most(unshifted.end + 1, out)};
  }
  DYSEG_HD float weight(int64_t j, int64_t k) const {
    const int64_t position = j + k % kSide - 1;
    return position < 0 || position >= out ? 0 : fmaxf(resize.weight(position, k / kSide), 0);
  }

  LinearTaps resize;
  int64_t in, out;
};

struct Tabulate {
  ShiftedTaps map;
  float* table;
  int64_t pitch;
  DYSEG_HD void operator()(int64_t j, int64_t k) const { table[j * pitch + k] = map.weight(j, k); }
};

/// Between [cells, K * 9], the order of the weight's rows, and a feature map [N, K, 3 * height, 3 * width].
template <bool ToMap>
struct ShuffleTaps {
  const float* from;
  float* to;
  int64_t width, channels;  // Of the feature map.
  DYSEG_HD void operator()(int64_t p, int64_t k) const {
    const int64_t y = p / width;
    const int64_t x = p % width;
    const int64_t cell = y / kSide * (width / kSide) + x / kSide;
    const int64_t by_cell = (cell * channels + k) * kTaps + y % kSide * kSide + x % kSide;
    to[ToMap ? p * channels + k : by_cell] = from[ToMap ? by_cell : p * channels + k];
  }
};

struct CopyChannels {
  FloatsIn from;
  FloatsOut to;
  int64_t from_pitch, to_pitch;
  template <int W>
  DYSEG_HD auto columns(int64_t c) const {
    return [this, c](int64_t row) { to.put(row * to_pitch + c, from.at<W>(row * from_pitch + c)); };
  }
};

/// The first input channels of a weight, as many as both have.
void copy_channels(const Tensor& from, const Tensor& to) {
  for_each_packet<widest<BFloat16>()>(from.device(), {from.count() / from.size(1), std::min(from.size(1), to.size(1))},
                                      CopyChannels{FloatsIn(from), FloatsOut(to), from.size(1), to.size(1)},
                                      std::max(from.size(1), to.size(1)));
}

/// The images of a feature map, with a row of the matrix for each row of pixels.
Matrix images_of(const Tensor& maps) {
  return Matrix::over(maps, maps.shape().stride(2))
      .with_rows(0, maps.size(2))
      .repeated({maps.size(0), maps.shape().stride(0)});
}

class Pyramid {
 public:
  Pyramid(const Tensor& x, const std::vector<Tensor>& levels, const Tensor& weight, bool align_corners,
          const Part& part)
      : own_{x.shape(), weight.shape().with(1, x.size(1)), x.shape().with(1, weight.size(0)), 1, 1, 1, 1},
        device_(x.device()),
        dtype_(x.dtype()),
        weight_type_(backend(device_).weight_type()) {
    int64_t channel = x.size(1);
    for (const Tensor& level : levels) {
      const auto down = LinearTaps::between(level.size(2), part.whole.height, align_corners);
      const auto across = LinearTaps::between(level.size(3), part.whole.width, align_corners);
      levels_.push_back({level.shape(), channel, tap_rows_, ShiftedTaps(down, part.box.top, part.box.height),
                         ShiftedTaps(across, part.box.left, part.box.width)});
      channel += level.size(1);
      tap_rows_ += levels_.back().vertical.in;
    }
  }

  Tensor forward(const Tensor& x, const std::vector<Tensor>& levels, const Tensor& weight, const Tensor& bias) const {
    const Tensor addend = enlarged(tap_rows(levels, weight));
    return convolved(x, own_weights(weight), {.shift = bias, .addend = addend});
  }

  Tensor forward(const Tensor& x, const std::vector<Tensor>& levels, const Tensor& weight, const FoldedNorm& norm,
                 bool relu) const {
    const Tensor rows = tap_rows(levels, weight);
    Epilogue{.scale = norm.gain}.apply(rows);
    return convolved(x, norm.weight, {{}, norm.shift, cast(enlarged(rows), dtype_), relu});
  }

  /// The inputs are x, the weight, the bias and then the levels.
  void backward(const Tensor& dy, const std::vector<Saved>& inputs, Grads& grads) const {
    const Tensor& weight = inputs[1].get();
    const Tensor dw = grads.needs(1) ? empty_like(weight) : Tensor();
    if (grads.needs(2)) grads.add(2, sum_pixels(dy));
    if (grads.needs(1)) {
      const Tensor own = empty(own_.w, device_, weight_type_);
      backend(device_).convolve(own_, Pass::WeightGradient, inputs[0].get(), own, dy, {});
      copy_channels(own, dw);
    }
    if (grads.needs(0)) {
      Tensor dx = empty(own_.x, device_, dtype_);
      backend(device_).convolve(own_, Pass::DataGradient, dx, own_weights(weight), dy, {});
      grads.add(0, std::move(dx));
    }

    const Tensor wide_dy = cast(dy, DType::Float32);
    const Matrix vertical = vertical_weights().transpose();
    const Tensor rows = empty(own_.y.with(2, tap_rows_), device_);
    backend(device_).gemm(vertical, images_of(wide_dy), images_of(rows));
    for (size_t i = 0; i < levels_.size(); ++i) {
      const Level& level = levels_[i];
      const Matrix by_cell = narrow(level, rows);
      if (grads.needs(1))
        backend(device_).gemm(by_cell.transpose(), Matrix::over(inputs[3 + i].get()), level.part_of(dw));
      if (!grads.needs(3 + i)) continue;
      const Tensor gradient = empty(level.shape, device_);
      backend(device_).gemm(by_cell, level.part_of(weight), Matrix::over(gradient));
      grads.add(3 + i, gradient);
    }
    grads.add(1, dw);
  }

 private:
  struct Level {
    Matrix part_of(const Tensor& weight) const { return Matrix::over(weight).with_columns(first_channel, shape[1]); }
    int64_t cells() const { return shape.count() / shape[1]; }

    Shape shape;
    int64_t first_channel, first_row;
    ShiftedTaps vertical, horizontal;
  };

  Tensor own_weights(const Tensor& weight) const {
    if (backend(device_).skips_extra_channels(own_)) return weight;
    Tensor own = empty(own_.w, device_, weight_type_);
    copy_channels(weight, own);
    return own;
  }

  Tensor convolved(const Tensor& x, const Tensor& own, const Epilogue& epilogue) const {
    Tensor y = empty(own_.y, device_, dtype_);
    backend(device_).convolve(own_, Pass::Forward, x, own, y, epilogue);
    return y;
  }

  Tensor tap_rows(const std::vector<Tensor>& levels, const Tensor& weight) const {
    std::vector<Tensor> widened;
    widened.reserve(levels_.size());
    for (size_t i = 0; i < levels_.size(); ++i) widened.push_back(widen(levels_[i], levels[i], weight));
    return concat(widened, 2);
  }

  Tensor enlarged(const Tensor& rows) const {
    const Matrix vertical = vertical_weights();
    Tensor result = empty(own_.y, device_);
    backend(device_).gemm(vertical, images_of(rows), images_of(result));
    return result;
  }

  /// All levels are enlarged downwards and added by one product with this matrix.
  Matrix vertical_weights() const {
    const Tensor table = empty({own_.y[2], tap_rows_}, device_);
    for (const Level& level : levels_) {
      for_each(device_, {level.vertical.out, level.vertical.in},
               Tabulate{level.vertical, table.mutable_data() + level.first_row, tap_rows_});
    }
    return Matrix::over(table).repeated({own_.y[0], 0});
  }

  /// Applies the taps, and enlarges sideways.
  Tensor widen(const Level& level, const Tensor& values, const Tensor& weight) const {
    const Tensor by_cell = empty({level.cells(), own_.y[1] * kTaps}, device_);
    backend(device_).gemm(Matrix::over(values), level.part_of(weight).transpose(), Matrix::over(by_cell));
    const Tensor taps = empty(with_plane(own_.y, {level.vertical.in, level.horizontal.in}), device_);
    for_each(device_, pixels_and_channels(taps),
             ShuffleTaps<true>{by_cell.data(), taps.mutable_data(), taps.size(3), taps.size(1)});
    return map_axis(taps, 3, level.horizontal);
  }

  /// The gradient of widen()'s product, from that of all levels' rows.
  Matrix narrow(const Level& level, const Tensor& rows) const {
    const Tensor taps =
        map_axis(crop(rows, {level.first_row, 0}, {level.vertical.in, rows.size(3)}), 3, Transposed(level.horizontal));
    const Tensor by_cell = empty({level.cells(), own_.y[1] * kTaps}, device_);
    for_each(device_, pixels_and_channels(taps),
             ShuffleTaps<false>{taps.data(), by_cell.mutable_data(), taps.size(3), taps.size(1)});
    return Matrix::over(by_cell);
  }

  Convolution own_;  // Of x's own channels.
  Device device_;
  DType dtype_, weight_type_;  // Of that convolution. The rest is float32.
  std::vector<Level> levels_;
  int64_t tap_rows_ = 0;
};

bool worth_folding(const Tensor& x, const std::vector<Tensor>& levels) {
  int64_t cells = 0;
  for (const Tensor& level : levels) {
    if (level.rank() != 4) return false;
    cells += level.size(2) * level.size(3);
  }
  return x.rank() == 4 && cells > 0 && cells <= x.size(2) * x.size(3);
}

void check_pyramid(const Tensor& x, const std::vector<Tensor>& levels, const Tensor& weight, const Tensor& bias,
                   const Part& part) {
  check_part(x, part);
  int64_t channels = x.size(1);
  for (const Tensor& level : levels) {
    check_feature_map(level);
    DYSEG_CHECK(level.size(0) == x.size(0), "input {} and level {} differ in N", x.shape(), level.shape());
    channels += level.size(1);
  }
  DYSEG_CHECK(
      weight.rank() == 4 && weight.count() > 0 && weight.shape() == Shape({weight.size(0), channels, kSide, kSide}),
      "the input and its levels need a weight [K, {}, 3, 3], got {}", channels, weight.shape());
  if (bias.defined()) check_channel_vector("bias", bias, weight.size(0));
}

std::vector<Tensor> as_float32(std::vector<Tensor> levels) {
  for (Tensor& level : levels) level = to_float32(level);
  return levels;
}

/// The inputs are x, the weight, the bias, in the second form the norm's four, and then the levels.
Tensor run_pyramid(const Tensors& in, const Attributes& a, const std::optional<Part>& part) {
  const bool corners = a.flag("align_corners");
  if (!a.flag("norm")) return pyramid_conv2d(in[0], {in.begin() + 3, in.end()}, in[1], in[2], corners, part);
  const NoGrad no_grad;
  return pyramid_conv2d_and_norm(in[0], {in.begin() + 7, in.end()}, in[1], in[2], corners, part,
                                 {in[3], in[4], in[5], in[6]}, a.real("epsilon"), a.flag("relu"));
}

Reach pyramid_reach(const OpCall& call) {
  Reach reach = Reach::of_window(call, kSide, 1, 1);
  reach.compute = [call](const Tensors& sources, const Box& box) {
    const Size2 whole = plane_of(call.output);
    return run_pyramid(sources, call.attributes, Part{box.grown(1) & Box::of(whole), whole});
  };
  return reach;
}

Array exact_pyramid(const Arrays& in, const Attributes& a) {
  Arrays parts{in[0]};
  for (size_t level = a.flag("norm") ? 7 : 3; level < in.size(); ++level)
    parts.push_back(exactly("resize_like", {in[level], in[0]}, a));
  const Array y =
      exactly("conv2d", {exactly("concat", parts, {{"axis", 1}}), in[1], in[2]}, conv_attributes({.padding = 1}));
  return a.flag("norm") ? exact_norm_of(y, in, 3, a) : y;
}

void add_cases(OpCases& cases, const Shape& x) {
  for (const bool corners : {false, true}) {
    cases.push_back(
        {{{x}, {{4, x[1] + 5, 3, 3}, Drawn::Weight}, {{4}, Drawn::Weight}, {{x[0], 2, 2, 3}}, {{x[0], 3, 1, 1}}},
         {{"align_corners", corners}}});
  }
}

const DescribedOp kPyramid({
    .name = "pyramid_conv2d",
    .run = [](const Tensors& in, const Attributes& a) { return run_pyramid(in, a, std::nullopt); },
    .reach = pyramid_reach,
    .cases = [] { return on_maps(add_cases); },
    .reference = exact_pyramid,
});

const DescribedOp kPyramidAndNorm({
    .name = "pyramid_conv2d_and_norm",
    .run = kPyramid.run,
    .reach = pyramid_reach,
    .cases =
        [] {
          const OpCase::Input each{{16}, Drawn::Fixed};
          return OpCases{
              {{{{2, 16, 7, 9}}, {{16, 24, 3, 3}, Drawn::Weight}, each, each, each, each, each, {{2, 8, 3, 3}}},
               {{"norm", true}, {"epsilon", 1e-5F}, {"relu", true}}}};
        },
    .reference = exact_pyramid,
    .has_gradient = false,
});

/// A part is no attribute, so a call with one has no description.
Op start(const OpDescription& description, const Tensors& inputs, const Attributes& attributes, const Part& part) {
  if (part.box == Box::of(part.whole)) return {description, inputs, attributes};
  return {description.name, inputs, attributes};
}

Tensor record_folded(const Tensor& x, const std::vector<Tensor>& levels, const Tensor& weight, const Tensor& bias,
                     bool align_corners, const Part& part) {
  std::vector<Tensor> inputs{x, weight, bias};
  inputs.insert(inputs.end(), levels.begin(), levels.end());
  const Op op = start(kPyramid, inputs, {{"align_corners", align_corners}}, part);
  check_pyramid(x, levels, weight, bias, part);
  const Pyramid pyramid(x, levels, weight, align_corners, part);
  std::vector<Saved> saved;
  saved.reserve(inputs.size());
  for (const Tensor& input : inputs) saved.push_back(save_if(input.defined(), input));
  return op.record(pyramid.forward(x, levels, weight, bias),
                   [pyramid, saved](const Tensor& dy, Grads& grads) { pyramid.backward(dy, saved, grads); });
}

}  // namespace

Tensor pyramid_conv2d(const Tensor& x, const std::vector<Tensor>& levels, const Tensor& weight, const Tensor& bias,
                      bool align_corners, const std::optional<Part>& part) {
  const std::vector<Tensor> wide = as_float32(levels);
  if (part || (!PlainOps::active() && worth_folding(x, levels))) {
    return record_folded(for_convolution(x), wide, weight, bias, align_corners, part ? *part : Part::all_of(x.plane()));
  }
  std::vector<Tensor> parts{x};
  for (const Tensor& level : wide) parts.push_back(resize_like(level, x, align_corners));
  return conv2d(concat(parts), weight, bias, {.padding = 1});
}

Tensor pyramid_conv2d_and_norm(const Tensor& x, const std::vector<Tensor>& levels, const Tensor& weight,
                               const Tensor& bias, bool align_corners, const std::optional<Part>& part,
                               const BatchNormTensors& tensors, float epsilon, bool relu) {
  if (!NoGrad::active() || PlainOps::active() || !on_tuned_path(x) || !(part || worth_folding(x, levels))) {
    return batch_norm(pyramid_conv2d(x, levels, weight, bias, align_corners, part), tensors,
                      {.use_batch_statistics = false, .epsilon = epsilon}, {.relu = relu});
  }
  const Tensor input = for_convolution(x);
  const std::vector<Tensor> wide = as_float32(levels);
  const Part where = part ? *part : Part::all_of(x.plane());
  Tensors inputs{input, weight, bias, tensors.scale, tensors.bias, tensors.mean, tensors.variance};
  inputs.insert(inputs.end(), wide.begin(), wide.end());
  const Op op = start(kPyramidAndNorm, inputs,
                      {{"norm", true}, {"align_corners", align_corners}, {"epsilon", epsilon}, {"relu", relu}}, where);
  check_pyramid(x, levels, weight, bias, where);
  check_norm(x.shape().with(1, weight.size(0)), tensors, {});
  const FoldedNorm norm = fold_into_weight(weight, x.size(1), bias, tensors, epsilon, input.dtype());
  return op.record(Pyramid(input, wide, weight, align_corners, where).forward(input, wide, weight, norm, relu));
}

}  // namespace dyseg

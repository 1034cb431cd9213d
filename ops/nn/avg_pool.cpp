// The mean of a rectangle is the mean of its rows' means, so average pooling is a map along each axis.
#include <cmath>
#include <numeric>

#include <dyseg/ops/support/axis_map.h>
#include <dyseg/ops/support/checks.h>
#include <dyseg/ops/support/describing.h>

namespace dyseg {
namespace {

/// Bin j covers floor(j whole / out) up to ceil((j + 1) whole / out); bins may overlap. The input is the `in` positions
/// from `first` on.
struct AdaptiveBins {
  int64_t in, out, first, whole;

  DYSEG_HD Range bin(int64_t j) const { return {j * whole / out, ((j + 1) * whole + out - 1) / out}; }
  DYSEG_HD Range sources(int64_t j) const {
    return {at_least(bin(j).begin - first, 0), at_most(bin(j).end - first, in)};
  }
  DYSEG_HD Range readers(int64_t k) const {
    return {(first + k) * out / whole, ((first + k + 1) * out + whole - 1) / whole};
  }
  DYSEG_HD float weight(int64_t j, int64_t /*k*/) const { return 1 / static_cast<float>(bin(j).end - bin(j).begin); }
};

struct WindowMeans : SlidingWindows {
  DYSEG_HD float weight(int64_t j, int64_t /*k*/) const {
    const Range window = sources(j);
    return 1 / static_cast<float>(window.end - window.begin);
  }
};

Tensor pool_adaptively(const Op& op, const Tensor& x, Size2 bins, const Part& part) {
  check_part(x, part);
  DYSEG_CHECK(bins.height > 0 && bins.width > 0, "the bins must be positive, got {} x {}", bins.height, bins.width);
  return record_plane_map<AdaptiveBins>(op, x, {x.size(2), bins.height, part.box.top, part.whole.height},
                                        {x.size(3), bins.width, part.box.left, part.whole.width});
}

double average(const std::vector<double>& cells) {
  return std::accumulate(cells.begin(), cells.end(), 0.0) / static_cast<double>(cells.size());
}

const DescribedOp kAvgPool({
    .name = "avg_pool2d",
    .run = [](const Tensors& in, const Attributes& a) { return avg_pool2d(in[0], pool_options(a)); },
    .reach = pool_reach,
    .onnx = [](const OpCall& call, OnnxWriter& out) { return pool_form("AveragePool", call, out); },
    .cases = pool_cases,
    .reference = [](const Arrays& in, const Attributes& a) { return exact_pool(in[0], a, average); },
});

Reach adaptive_reach(const OpCall& call) {
  const auto compute = [bins = plane_of(call.output), whole = plane_of(call.inputs[0])](const Tensors& sources,
                                                                                        const Box& box) {
    const Op op("adaptive_avg_pool2d", {to_float32(sources[0])});
    return pool_adaptively(op, op.inputs()[0], bins, {box, whole});
  };
  return {Reach::Kind::Pooled, [](size_t /*input*/, const Box& box) { return std::optional(box); }, compute};
}

/// The [bins, length] matrix that averages the input's `axis` over each bin. ONNX's own pooling needs bins of one size.
/// Position k is in bin j if j length < (k + 1) bins and k bins < (j + 1) length.
std::string bin_means(OnnxWriter& out, int64_t axis, const char* bins) {
  const auto up_to = [&](const std::string& end) { return range_form(out, out.node("Squeeze", {end})); };
  const std::string length = out.extents(out.inputs[0], {axis});
  const std::string count = out.sizes(bins);
  const std::string bin_start = out.node("Mul", {out.node("Unsqueeze", {up_to(count), out.integers({1})}), length});
  const std::string start = out.node("Mul", {up_to(length), count});
  const std::string inside = out.node("And", {out.node("Less", {bin_start, out.node("Add", {start, count})}),
                                              out.node("Less", {start, out.node("Add", {bin_start, length})})});
  const std::string ones = out.node("Cast", {inside}, {{"to", OnnxWriter::kFloat}});
  return out.node("Div", {ones, out.node("ReduceSum", {ones, out.integers({1})})});
}

/// In nodes that the smallest runtimes have.
std::string fixed_bin_means(OnnxWriter& out, const std::string& x, int64_t axis, int64_t length, int64_t bins) {
  const auto pooled = [&](const std::string& part, int64_t cells) {
    const Integers window = axis == 2 ? Integers{cells, 1} : Integers{1, cells};
    return out.node("AveragePool", {part}, {{"kernel_shape", window}, {"strides", window}});
  };
  if (length % bins == 0) return pooled(x, length / bins);
  std::vector<std::string> means(bins);
  for (int64_t bin = 0; bin < bins; ++bin) {
    const int64_t first = bin * length / bins;
    const int64_t end = ((bin + 1) * length + bins - 1) / bins;
    means[bin] =
        pooled(out.node("Slice", {x, out.integers({first}), out.integers({end}), out.integers({axis})}), end - first);
  }
  return out.node("Concat", means, {{"axis", axis}});
}

std::string adaptive_form(const OpCall& call, OnnxWriter& out) {
  if (call.attributes.pair("bins") == 1) return out.node("GlobalAveragePool", out.inputs);
  if (out.has_fixed_size) {
    const std::string rows = fixed_bin_means(out, out.inputs[0], 2, call.inputs[0][2], call.output[2]);
    return fixed_bin_means(out, rows, 3, call.inputs[0][3], call.output[3]);
  }
  const std::string rows = out.node("MatMul", {out.inputs[0], out.node("Transpose", {bin_means(out, 3, "bins_w")})});
  return out.node("MatMul", {bin_means(out, 2, "bins_h"), rows});
}

Array exact_adaptive(const Arrays& in, const Attributes& a) {
  const Array& x = in[0];
  const Shape bins = with_plane(x.shape, a.pair("bins"));
  const auto edge = [&](int64_t bin, int axis) {
    return static_cast<double>(bin * x.shape[axis]) / static_cast<double>(bins[axis]);
  };
  return exact::generate(bins, [&](const Index& i) {
    std::vector<double> cells;
    for (int64_t row = std::lround(std::floor(edge(i[2], 2))); row < std::lround(std::ceil(edge(i[2] + 1, 2))); ++row) {
      for (int64_t k = std::lround(std::floor(edge(i[3], 3))); k < std::lround(std::ceil(edge(i[3] + 1, 3))); ++k)
        cells.push_back(x.at({i[0], i[1], row, k}));
    }
    return average(cells);
  });
}

const DescribedOp kAdaptive({
    .name = "adaptive_avg_pool2d",
    .run = [](const Tensors& in, const Attributes& a) { return adaptive_avg_pool2d(in[0], a.pair("bins")); },
    .reach = adaptive_reach,
    .onnx = adaptive_form,
    .cases =
        [] {
          return on_maps([](OpCases& cases, const Shape& x) {
            for (const Size2 bins : {Size2(1), Size2(2, 3), Size2(6)})
              cases.push_back({{{x}}, {{"bins_h", bins.height}, {"bins_w", bins.width}}});
          });
        },
    .reference = exact_adaptive,
});

}  // namespace

Tensor avg_pool2d(const Tensor& x, const PoolOptions& options) {
  const Op op(kAvgPool, {x}, pool_attributes(options));
  const Size2 plane = pooled_plane(x, options);
  return record_plane_map<WindowMeans>(
      op, x, {{x.size(2), plane.height, options.kernel.height, options.stride.height, options.padding.height}},
      {{x.size(3), plane.width, options.kernel.width, options.stride.width, options.padding.width}});
}

Tensor adaptive_avg_pool2d(const Tensor& x, Size2 bins) {
  const Op op(kAdaptive, {x}, {{"bins_h", bins.height}, {"bins_w", bins.width}});
  return pool_adaptively(op, x, bins, Part::all_of(x.rank() == 4 ? x.plane() : Size2()));
}

}  // namespace dyseg

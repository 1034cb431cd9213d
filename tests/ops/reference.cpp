#include "ops/reference.h"

#include <algorithm>
#include <cmath>

namespace dyseg::test::reference {
namespace {

Index with(Index index, const Array& x, int axis, int64_t position) {
  index[4 - x.shape.rank() + axis] = position;
  return index;
}

double real(int64_t count) { return static_cast<double>(count); }

std::vector<double> window(const Array& x, const Index& i, int64_t top, int64_t left, int64_t bottom, int64_t right) {
  std::vector<double> cells;
  for (int64_t y = std::max<int64_t>(top, 0); y < std::min(bottom, x.shape[2]); ++y) {
    for (int64_t z = std::max<int64_t>(left, 0); z < std::min(right, x.shape[3]); ++z)
      cells.push_back(x.at({i[0], i[1], y, z}));
  }
  return cells;
}

double average(const std::vector<double>& cells) {
  double total = 0;
  for (const double cell : cells) total += cell;
  return total / real(std::ssize(cells));
}

}  // namespace

size_t Array::offset(const Index& index) const {
  int64_t flat = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int64_t extent = shape.begin()[axis];
    flat = flat * extent + (extent == 1 ? 0 : index[4 - shape.rank() + axis]);
  }
  return flat;
}

Array generate(const Shape& shape, const std::function<double(const Index&)>& element) {
  Array result(shape);
  for (int64_t flat = 0; flat < shape.count(); ++flat) {
    Index index{};
    int64_t rest = flat;
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      index[4 - shape.rank() + axis] = rest % shape[axis];
      rest /= shape[axis];
    }
    result.values[flat] = element(index);
  }
  return result;
}

Array map(const Array& x, const std::function<double(double)>& function) {
  return generate(x.shape, [&](const Index& i) { return function(x.at(i)); });
}

Array zip(const Array& a, const Array& b, const std::function<double(double, double)>& function) {
  const auto& [longer, shorter] =
      a.shape.rank() >= b.shape.rank() ? std::pair(a.shape, b.shape) : std::pair(b.shape, a.shape);
  Shape shape = longer;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    const int own = longer.rank() - shorter.rank() + axis;
    shape = shape.with(own, std::max(shape[own], shorter[axis]));
  }
  return generate(shape, [&](const Index& i) { return function(a.at(i), b.at(i)); });
}

Array conv2d(const Array& x, const Array& w, const Array* bias, const ConvOptions& o) {
  const int64_t height =
      (x.shape[2] + 2 * o.padding.height - o.dilation.height * (w.shape[2] - 1) - 1) / o.stride.height + 1;
  const int64_t width =
      (x.shape[3] + 2 * o.padding.width - o.dilation.width * (w.shape[3] - 1) - 1) / o.stride.width + 1;
  return generate({x.shape[0], w.shape[0], height, width}, [&](const Index& i) {
    const int64_t channels = w.shape[1];
    const int64_t first_channel = i[1] / (w.shape[0] / o.groups) * channels;
    double total = bias == nullptr ? 0 : bias->values[i[1]];
    for (int64_t r = 0; r < w.shape[2]; ++r) {
      for (int64_t s = 0; s < w.shape[3]; ++s) {
        const int64_t y = i[2] * o.stride.height - o.padding.height + r * o.dilation.height;
        const int64_t z = i[3] * o.stride.width - o.padding.width + s * o.dilation.width;
        if (y < 0 || y >= x.shape[2] || z < 0 || z >= x.shape[3]) continue;
        for (int64_t c = 0; c < channels; ++c) total += x.at({i[0], first_channel + c, y, z}) * w.at({i[1], c, r, s});
      }
    }
    return total;
  });
}

Array normalize(const Array& x, const Array& scale, const Array& bias, const Array& mean, const Array& variance) {
  return generate(x.shape, [&](const Index& i) {
    const int64_t c = i[1];
    return (x.at(i) - mean.values[c]) / std::sqrt(variance.values[c] + 1e-5) * scale.values[c] + bias.values[c];
  });
}

Array batch_norm(const Array& x, const Array& scale, const Array& bias) {
  const Array centre = mean(x, {0, 2, 3});
  return normalize(x, scale, bias, centre,
                   mean(zip(x, centre, [](double a, double b) { return (a - b) * (a - b); }), {0, 2, 3}));
}

Array softmax(const Array& x, int axis) {
  return generate(x.shape, [&](const Index& i) {
    double total = 0;
    for (int64_t k = 0; k < x.shape[axis]; ++k) total += std::exp(x.at(with(i, x, axis, k)) - x.at(i));
    return 1 / total;
  });
}

Array pool(const Array& x, const PoolOptions& o, Size2 plane, Pool kind) {
  return generate({x.shape[0], x.shape[1], plane.height, plane.width}, [&](const Index& i) {
    const int64_t top = i[2] * o.stride.height - o.padding.height;
    const int64_t left = i[3] * o.stride.width - o.padding.width;
    const auto cells = window(x, i, top, left, top + o.kernel.height, left + o.kernel.width);
    return kind == Pool::Max ? *std::max_element(cells.begin(), cells.end()) : average(cells);
  });
}

Array adaptive_avg_pool(const Array& x, Size2 bins) {
  const auto down = [&](int64_t bin, int axis, int64_t count) {
    return std::lround(std::floor(real(bin * x.shape[axis]) / real(count)));
  };
  const auto up = [&](int64_t bin, int axis, int64_t count) {
    return std::lround(std::ceil(real(bin * x.shape[axis]) / real(count)));
  };
  return generate({x.shape[0], x.shape[1], bins.height, bins.width}, [&](const Index& i) {
    return average(window(x, i, down(i[2], 2, bins.height), down(i[3], 3, bins.width), up(i[2] + 1, 2, bins.height),
                          up(i[3] + 1, 3, bins.width)));
  });
}

Array resize(const Array& x, Size2 size, bool align_corners) {
  const auto source = [&](int64_t d, int64_t in, int64_t out) {
    if (align_corners) return out == 1 ? 0 : real(d * (in - 1)) / real(out - 1);
    return std::max(0.0, (real(d) + 0.5) * real(in) / real(out) - 0.5);
  };
  return generate({x.shape[0], x.shape[1], size.height, size.width}, [&](const Index& i) {
    const double y = source(i[2], x.shape[2], size.height);
    const double z = source(i[3], x.shape[3], size.width);
    const auto cell = [&](int down, int right) {
      return x.at({i[0], i[1], std::min(static_cast<int64_t>(y) + down, x.shape[2] - 1),
                   std::min(static_cast<int64_t>(z) + right, x.shape[3] - 1)});
    };
    const double across = z - std::floor(z);
    return std::lerp(std::lerp(cell(0, 0), cell(0, 1), across), std::lerp(cell(1, 0), cell(1, 1), across),
                     y - std::floor(y));
  });
}

Array concat(const std::vector<Array>& parts, int axis) {
  int64_t extent = 0;
  for (const Array& part : parts) extent += part.shape[axis];
  return generate(parts[0].shape.with(axis, extent), [&](const Index& i) {
    int64_t position = i[4 - parts[0].shape.rank() + axis];
    auto part = parts.begin();
    for (; position >= part->shape[axis]; ++part) position -= part->shape[axis];
    return part->at(with(i, *part, axis, position));
  });
}

Array matmul(const Array& a, const Array& b) {
  return generate({a.shape[0], b.shape[1]}, [&](const Index& i) {
    double total = 0;
    for (int64_t k = 0; k < a.shape[1]; ++k) total += a.at({0, 0, i[2], k}) * b.at({0, 0, k, i[3]});
    return total;
  });
}

Array sum(const Array& x, const std::vector<int>& axes) {
  Shape shape = x.shape;
  for (const int axis : axes) shape = shape.with(axis, 1);
  Array totals(shape);
  generate(x.shape, [&](const Index& i) { return totals.values[totals.offset(i)] += x.at(i); });
  return totals;
}

Array mean(const Array& x, const std::vector<int>& axes) {
  const Array totals = sum(x, axes);
  return map(totals, [&](double total) { return total * real(totals.shape.count()) / real(x.shape.count()); });
}

Array scalar(double value) {
  return generate({}, [&](const Index&) { return value; });
}

Array cross_entropy(const Array& logits, const Array& labels, const Array* weights, int ignore_index) {
  const Array probabilities = softmax(logits, 1);
  double loss = 0;
  double counted = 0;
  generate(labels.shape, [&](const Index& i) {
    const auto label = static_cast<int64_t>(labels.at(i));
    if (label == ignore_index) return 0.0;
    const double weight = weights == nullptr ? 1 : weights->values[label];
    loss -= weight * std::log(probabilities.at({i[1], label, i[2], i[3]}));
    return counted += weight;
  });
  return scalar(counted == 0 ? 0 : loss / counted);
}

Array argmax(const Array& x) {
  return generate({x.shape[0], x.shape[2], x.shape[3]}, [&](const Index& i) {
    int64_t best = 0;
    for (int64_t c = 0; c < x.shape[1]; ++c) {
      if (x.at({i[1], c, i[2], i[3]}) > x.at({i[1], best, i[2], i[3]})) best = c;
    }
    return real(best);
  });
}

}  // namespace dyseg::test::reference

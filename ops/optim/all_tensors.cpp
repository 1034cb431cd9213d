#include <cmath>

#include <dyseg/framework/backend/launch_packets.h>
#include <dyseg/framework/launch.h>
#include <dyseg/framework/memory/tensor_impl.h>
#include <dyseg/framework/replay/live_values.h>
#include <dyseg/ops/ops.h>
#include <dyseg/ops/optim/all_tensors.h>

namespace dyseg {
namespace {

struct Piece {
  float* values;
  const float* others;
  int64_t count;
};

template <class Change>
struct ChangeAll {
  const Piece* pieces;
  Change change;
  template <int W>
  DYSEG_HD void span(int64_t row, Range columns) const {
    const Piece piece = pieces[row];
    const int64_t end = columns.end < piece.count ? columns.end : piece.count;
    if constexpr (W > 1) {
      if (end != columns.end) return span<1>(row, columns);
    }
    DYSEG_INDEPENDENT_ITERATIONS
    for (int64_t i = columns.begin; i < end; i += W) {
      const Packet<W> values = load<W>(piece.values + i);
      const Packet<W> others = load<W>(piece.others + i);
      store(piece.values + i, by_lane<W>([&](int lane) { return change(values[lane], others[lane]); }));
    }
  }
};

struct Square {
  const Piece* pieces;
  DYSEG_HD Sums<1> operator()(int64_t row, int64_t i) const {
    const float value = i < pieces[row].count ? pieces[row].values[i] : 0;
    return {{value * value}};
  }
};

/// Tensors, cut into the rows of one grid.
class Pieces {
 public:
  static Pieces of_gradients(const NamedTensors& parameters) {
    Pieces pieces;
    for (const auto& [name, parameter] : parameters) {
      if (!parameter.grad().defined()) continue;
      if (shares_memory(parameter.grad())) parameter.impl().grad = parameter.grad().clone();
      pieces.add(parameter.grad(), parameter.grad());
    }
    return pieces;
  }

  bool empty() const { return pieces_.empty(); }

  void add(const Tensor& values, const Tensor& others) {
    constexpr int64_t kLongest = 8192;
    device_ = values.device();
    longest_ = std::clamp(values.count(), longest_, kLongest);
    float* const own = values.mutable_data();
    for (int64_t first = 0; first < values.count(); first += kLongest)
      pieces_.push_back({own + first, others.data() + first, std::min(kLongest, values.count() - first)});
  }

  template <class Change>
  void change(const Change& rule) const {
    if (empty()) return;
    const Tensor table = on_device();
    constexpr int kWidth = widest<float>();
    const Grid in_packets{grid().rows, (longest_ + kWidth - 1) / kWidth * kWidth};
    for_each_span_of_packets<kWidth>(device_, in_packets, ChangeAll<Change>{values_in<Piece>(table), rule});
  }

  Tensor sum_of_squares() const {
    const Tensor table = on_device();
    return sum(sum_rows(device_, grid(), Square{values_in<Piece>(table)}));
  }

 private:
  Grid grid() const { return {std::ssize(pieces_), longest_}; }
  Tensor on_device() const {
    return live_values(device_, pieces_.size() * sizeof(Piece),
                       [pieces = pieces_](void* to) { std::ranges::copy(pieces, static_cast<Piece*>(to)); });
  }

  Device device_ = Device::cpu();
  std::vector<Piece> pieces_;
  int64_t longest_ = 0;
};

struct Scale {
  float factor;
  DYSEG_HD float operator()(float value, float /*other*/) const { return value * factor; }
};

struct Clamp {
  float least, most;
  DYSEG_HD float operator()(float value, float /*other*/) const {
    return value < least ? least : value > most ? most : value;
  }
};

struct Shorten {
  const float* sum_of_squares;
  float most;
  DYSEG_HD float operator()(float value, float /*other*/) const {
    const float norm = sqrtf(*sum_of_squares);
    return norm > most ? value * (most / norm) : value;
  }
};

struct Approach {
  float share;
  DYSEG_HD float operator()(float value, float other) const { return value + share * (other - value); }
};

}  // namespace

void scale_gradients(const NamedTensors& parameters, float factor) {
  Pieces::of_gradients(parameters).change(Scale{factor});
}

void clamp_gradients(const NamedTensors& parameters, float least, float most) {
  Pieces::of_gradients(parameters).change(Clamp{least, most});
}

void limit_gradient_norm(const NamedTensors& parameters, float most) {
  const Pieces pieces = Pieces::of_gradients(parameters);
  if (pieces.empty()) return;
  const Tensor total = pieces.sum_of_squares();
  pieces.change(Shorten{total.data(), most});
}

void move_towards(const NamedTensors& average, const NamedTensors& current, float share) {
  Pieces pieces;
  for (const auto& [name, tensor] : average) pieces.add(tensor, current.at(name));
  pieces.change(Approach{share});
}

namespace {

struct NoteFirstBadStep {
  const float* loss;
  int64_t* first;
  const int64_t* step;
  DYSEG_HD void operator()(int64_t /*i*/) const {
    const bool finite = *loss * 0 == 0;
    if (!finite && *first < 0) *first = *step;
  }
};

}  // namespace

void DivergenceGuard::watch(const Tensor& loss, const std::function<int64_t()>& step) const {
  const Tensor number = live_value(loss.device(), step);
  for_each(loss.device(), 1,
           NoteFirstBadStep{loss.data(), first_bad_step_.mutable_data<int64_t>(), values_in<int64_t>(number)});
}

std::optional<int64_t> DivergenceGuard::first_bad_step() const {
  const int64_t step = first_bad_step_.to_vector<int64_t>()[0];
  return step < 0 ? std::nullopt : std::optional(step);
}

}  // namespace dyseg

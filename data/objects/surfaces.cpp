// Distances come from an exact transform, one axis at a time: Felzenszwalb and Huttenlocher, "Distance Transforms of
// Sampled Functions" (2012). OpenCV's has neither three axes nor a spacing.
#include <algorithm>
#include <array>

#include <dyseg/data/objects/objects.h>

namespace dyseg {
namespace {

Voxels<uint8_t> surface_of(const Voxels<uint8_t>& marks) {
  Voxels<uint8_t> surface(marks.depth, marks.plane);
  const auto [height, width] = marks.plane;
  for (int64_t i = 0; i < std::ssize(marks.values); ++i) {
    if (marks.values[i] == 0) continue;
    const auto is_open = [&](int64_t step, int64_t extent) {
      const int64_t at = i / step % extent;
      return at == 0 || at == extent - 1 || marks.values[i - step] == 0 || marks.values[i + step] == 0;
    };
    surface.values[i] =
        is_open(1, width) || is_open(width, height) || (marks.depth > 1 && is_open(width * height, marks.depth)) ? 1
                                                                                                                 : 0;
  }
  return surface;
}

/// Replaces each of a line's values by the lowest of all its parabolas there.
class LowerEnvelope {
 public:
  LowerEnvelope(int64_t length, double step) : length_(length), step_(step) {}

  void apply(float* line, int64_t pitch) {
    parabolas_.clear();
    for (int64_t i = 0; i < length_; ++i) {
      if (std::isinf(line[i * pitch])) continue;
      Parabola own{static_cast<double>(i) * step_, line[i * pitch], -HUGE_VAL};
      for (; !parabolas_.empty(); parabolas_.pop_back()) {
        const Parabola& last = parabolas_.back();
        own.lowest_from = ((own.height - last.height) / (own.place - last.place) + own.place + last.place) / 2;
        if (own.lowest_from > last.lowest_from) break;
      }
      parabolas_.push_back(own);
    }
    for (size_t i = 0, k = 0; i < static_cast<size_t>(length_) && !parabolas_.empty(); ++i) {
      const double place = static_cast<double>(i) * step_;
      while (k + 1 < parabolas_.size() && parabolas_[k + 1].lowest_from < place) ++k;
      line[i * pitch] =
          static_cast<float>(parabolas_[k].height + (place - parabolas_[k].place) * (place - parabolas_[k].place));
    }
  }

 private:
  struct Parabola {
    double place, height, lowest_from;
  };

  int64_t length_;
  double step_;
  std::vector<Parabola> parabolas_;
};

/// From each voxel of one surface to the nearest of the other.
std::vector<float> distances_between(const Voxels<uint8_t>& from, const Voxels<uint8_t>& to, const Spacing& spacing) {
  std::vector<float> squares(to.values.size());
  std::ranges::transform(to.values, squares.begin(), [](uint8_t mark) { return mark != 0 ? 0 : INFINITY; });
  int64_t pitch = 1;
  for (const auto& [length, step] :
       {std::pair(to.plane.width, spacing.x), {to.plane.height, spacing.y}, {to.depth, spacing.z}}) {
    LowerEnvelope envelope(length, step);
    for (int64_t line = 0; length > 1 && line < std::ssize(squares) / length; ++line)
      envelope.apply(&squares[line / pitch * pitch * length + line % pitch], pitch);
    pitch *= length;
  }
  size_t count = 0;
  for (size_t i = 0; i < squares.size(); ++i) {
    if (from.values[i] != 0) squares[count++] = std::sqrt(squares[i]);
  }
  squares.resize(count);
  return squares;
}

double percentile_95(std::vector<float>& values) {
  std::ranges::sort(values);
  const double place = 0.95 * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], place - static_cast<double>(below));
}

}  // namespace

SurfaceScores SurfaceScores::of(const Voxels<uint8_t>& first, const Voxels<uint8_t>& second, const Spacing& spacing,
                                double tolerance) {
  const std::array surfaces{surface_of(first), surface_of(second)};
  if (std::ranges::any_of(surfaces, [](const auto& own) { return std::ranges::count(own.values, 1) == 0; })) return {};
  SurfaceScores scores{0, 0};
  double voxels = 0;
  for (const size_t i : {0, 1}) {
    std::vector<float> distances = distances_between(surfaces[i], surfaces[1 - i], spacing);
    // A distance of just the tolerance may have been rounded up.
    scores.dice += static_cast<double>(
        std::ranges::count_if(distances, [&](float distance) { return distance <= tolerance * (1 + 1e-6); }));
    scores.hd95 = std::max(scores.hd95, percentile_95(distances));
    voxels += static_cast<double>(distances.size());
  }
  scores.dice /= voxels;
  return scores;
}

}  // namespace dyseg

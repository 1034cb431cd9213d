#include <algorithm>
#include <span>

#include <opencv2/imgproc.hpp>

#include <dyseg/data/polygons/patches.h>

namespace dyseg {
namespace {

/// Edge 2 i goes up the left end of run i, and edge 2 i + 1 down its right end.
class Edges {
 public:
  explicit Edges(const MaskPatch& patch) : runs_(patch.runs), next_(2 * runs_.size()), previous_(next_.size()) {
    // On each line between two rows, the edges that reach it pair up from the left. Where pixels touch only by a
    // corner, putting the left end first keeps a ring from touching itself.
    std::vector<std::pair<int, bool>> ends;  // An edge, and whether it finishes on this line.
    int upper = 0;
    for (int y = runs_.front().y; y <= runs_.back().y + 1; ++y) {
      while (runs_[upper / 2].y < y - 1) upper += 2;
      ends.clear();
      for (int edge = upper; edge < size() && runs_[edge / 2].y <= y; ++edge)
        ends.emplace_back(edge, finish(edge).y == y);
      std::ranges::sort(ends, {}, [&](const auto& end) { return std::pair(start(end.first).x, end.first % 2); });
      for (size_t i = 0; i < ends.size(); i += 2)
        ends[i].second ? link(ends[i].first, ends[i + 1].first) : link(ends[i + 1].first, ends[i].first);
    }
  }

  /// Each ring's leftmost edge, with the outer ring's first.
  std::vector<int> ring_starts(int64_t least_hole) const {
    std::vector<bool> seen(next_.size());
    std::vector<int> starts;
    for (int first = 0; first < size(); ++first) {
      if (seen[first]) continue;
      int leftmost = first;
      for (int edge = first; !seen[edge]; edge = next_[edge]) {
        seen[edge] = true;
        if (start(edge).x < start(leftmost).x) leftmost = edge;
      }
      if (first == 0 || area_of(ring_from(first)) >= static_cast<double>(least_hole)) starts.push_back(leftmost);
    }
    return starts;
  }

  Ring ring_from(int first) const {
    Ring ring;
    for (int edge = first, count = 0; edge != first || count == 0; edge = next_[edge], ++count) {
      if (finish(edge) != start(next_[edge])) ring.insert(ring.end(), {finish(edge), start(next_[edge])});
    }
    return ring;
  }

  /// Along the tops of the runs to the left of a hole, up to the first ring that is `kept`.
  void open_hole(int leftmost, const std::vector<bool>& kept) {
    int left = leftmost - 1;
    while (!kept[left]) left -= 2;
    const int before = previous_[leftmost];
    const int after = next_[left];
    link(left, leftmost);
    link(before, after);
  }

  std::vector<bool> edges_of(std::span<const int> starts) const {
    std::vector<bool> seen(next_.size());
    for (const int first : starts) {
      for (int edge = first; !seen[edge]; edge = next_[edge]) seen[edge] = true;
    }
    return seen;
  }

 private:
  int size() const { return static_cast<int>(next_.size()); }
  cv::Point start(int edge) const {
    const MaskPatch::Run& run = runs_[edge / 2];
    return edge % 2 == 0 ? cv::Point(run.left, run.y + 1) : cv::Point(run.end, run.y);
  }
  cv::Point finish(int edge) const { return start(edge) + cv::Point(0, edge % 2 == 0 ? -1 : 1); }
  void link(int from, int to) {
    next_[from] = to;
    previous_[to] = from;
  }

  const std::vector<MaskPatch::Run>& runs_;
  std::vector<int> next_, previous_;
};

cv::Point step_towards(cv::Point from, cv::Point to) {
  return {std::clamp(to.x - from.x, -1, 1), std::clamp(to.y - from.y, -1, 1)};
}

}  // namespace

std::vector<Ring> rings_of(const MaskPatch& patch, int64_t least_hole) {
  const Edges edges(patch);
  const std::vector<int> starts = edges.ring_starts(least_hole);
  std::vector<Ring> rings(starts.size());
  std::ranges::transform(starts, rings.begin(), [&](int first) { return edges.ring_from(first); });
  return rings;
}

Ring slit_ring_of(const MaskPatch& patch, int64_t least_hole) {
  Edges edges(patch);
  const std::vector<int> starts = edges.ring_starts(least_hole);
  const std::vector<bool> kept = edges.edges_of(starts);
  for (size_t hole = 1; hole < starts.size(); ++hole) edges.open_hole(starts[hole], kept);
  return edges.ring_from(0);
}

Ring inner_pixels_of(const Ring& ring) {
  Ring pixels;
  const auto add = [&](cv::Point pixel) {
    if (!pixels.empty() && pixels.back() == pixel) return;
    const size_t count = pixels.size();
    if (count > 1 && step_towards(pixels[count - 2], pixels.back()) == step_towards(pixels.back(), pixel))
      pixels.pop_back();
    pixels.push_back(pixel);
  };
  for (size_t i = 0; i < ring.size(); ++i) {
    const cv::Point end = ring[(i + 1) % ring.size()];
    const cv::Point step = step_towards(ring[i], end);
    const cv::Point to_the_right((step.x - step.y - 1) / 2, (step.y + step.x - 1) / 2);
    add(ring[i] + to_the_right);
    add(end - step + to_the_right);
  }
  if (pixels.size() > 1 && pixels.front() == pixels.back()) pixels.pop_back();
  pixels.resize(std::max<size_t>(pixels.size(), 3), pixels.front());
  return pixels;
}

Ring simplified(const Ring& ring, double tolerance) {
  Ring fewer;
  if (tolerance > 0) cv::approxPolyDP(ring, fewer, tolerance, true);
  return fewer.size() < 3 ? ring : fewer;
}

double area_of(const Ring& ring) {
  double twice = 0;
  for (size_t i = 0; i < ring.size(); ++i) twice += ring[i].cross(ring[(i + 1) % ring.size()]);
  return std::abs(twice) / 2;
}

}  // namespace dyseg

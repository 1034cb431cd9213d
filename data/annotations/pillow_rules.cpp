#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include <dyseg/data/annotations/pillow_rules.h>

namespace dyseg::pillow {
namespace {

void fill_span(Coverage& canvas, int y, int first, int last) {
  const cv::Rect span = cv::Rect(first, y, std::max(last - first + 1, 0), 1) & canvas.place;
  if (!span.empty()) std::fill_n(canvas.inside.ptr(y - canvas.place.y) + (span.x - canvas.place.x), span.width, 255);
}

template <class Number>
int half_outwards(Number value) {
  return static_cast<int>(std::copysign(std::floor(std::abs(value) + Number{0.5}), value));
}

template <class Number>
int half_inwards(Number value) {
  return static_cast<int>(std::copysign(std::ceil(std::abs(value) - Number{0.5}), value));
}

/// One that is not level. Thin shapes depend on its being in float32.
struct Edge {
  Edge(cv::Point from, cv::Point to)
      : start(from),
        top(std::min(from.y, to.y)),
        bottom(std::max(from.y, to.y)),
        slope(static_cast<float>(to.x - from.x) / static_cast<float>(to.y - from.y)) {}

  float x_at(int y) const { return static_cast<float>(y - start.y) * slope + static_cast<float>(start.x); }
  bool slants_to_an_end_at(int y) const { return slope != 0 && (y == top || y == bottom); }

  cv::Point start;
  int top, bottom;
  float slope;
};

/// Where edge `index` crosses row y. At a sharp tip, the crossing moves in until it touches the neighbouring row's
/// span.
float crossing(const std::vector<Edge>& edges, const std::set<size_t>& active, size_t index, int y) {
  const Edge& edge = edges[index];
  const float x = edge.x_at(y);
  if (!edge.slants_to_an_end_at(y)) return x;
  const int neighbour = y == edge.bottom ? y - 1 : y + 1;
  const auto partner = std::find_if(active.begin(), active.find(index), [&](size_t earlier) {
    const Edge& other = edges[earlier];
    return other.slants_to_an_end_at(y) && std::round(other.x_at(y)) == std::round(x) && neighbour >= other.top &&
           neighbour <= other.bottom;
  });
  if (*partner == index) return x;
  const auto [left, right] = std::minmax({edge.x_at(neighbour), edges[*partner].x_at(neighbour)});
  if (x > right + 1) return std::round(right) + 1;
  return x < left - 1 ? std::round(left) - 1 : x;
}

}  // namespace

// Each row is filled between pairs of crossings. An edge that ends above the last row counts twice there.
void fill_polygon(Coverage& canvas, const std::vector<cv::Point>& corners) {
  std::vector<Edge> edges;
  for (size_t i = 0; i < corners.size(); ++i) {
    const cv::Point from = corners[i];
    const cv::Point to = corners[(i + 1) % corners.size()];
    if (from.y != to.y) {
      edges.emplace_back(from, to);
    } else if (from != to || i + 1 < corners.size()) {
      fill_span(canvas, from.y, std::min(from.x, to.x), std::max(from.x, to.x));
    }
  }
  std::vector<size_t> waiting(edges.size());
  std::iota(waiting.begin(), waiting.end(), size_t{0});
  std::ranges::sort(waiting, std::greater(), [&](size_t i) { return edges[i].top; });
  const auto [first_row, last_row] = std::ranges::minmax(corners, {}, &cv::Point::y);
  std::set<size_t> active;
  std::vector<float> crossings;
  for (int y = std::max(first_row.y, canvas.place.y); y < std::min(last_row.y + 1, canvas.place.br().y); ++y) {
    for (; !waiting.empty() && edges[waiting.back()].top <= y; waiting.pop_back()) active.insert(waiting.back());
    std::erase_if(active, [&](size_t i) { return edges[i].bottom < y; });
    crossings.clear();
    for (const size_t i : active) {
      if (y == edges[i].bottom && y < last_row.y) {
        crossings.insert(crossings.end(), 2, edges[i].x_at(y));
      } else {
        crossings.push_back(crossing(edges, active, i, y));
      }
    }
    std::ranges::sort(crossings);
    for (size_t i = 1; i < crossings.size(); i += 2)
      fill_span(canvas, y, half_outwards(crossings[i - 1]), half_inwards(crossings[i]));
  }
}

// It walks a quarter of the rim, in half pixels from the centre, by the step that best keeps to the ellipse's equation.
void fill_ellipse(Coverage& canvas, cv::Point top_left, cv::Point bottom_right) {
  const cv::Point axes = bottom_right - top_left;
  if (axes == cv::Point()) return;
  const auto miss = [a = static_cast<double>(axes.x), b = static_cast<double>(axes.y)](cv::Point at) {
    return std::abs(a * a * at.y * at.y + b * b * at.x * at.x - a * a * b * b);
  };
  int filled_row = -1;
  for (cv::Point at(axes.x, axes.y % 2); at.y <= axes.y;) {
    for (const int row : {at.y, -at.y}) {
      if (at.y != filled_row)
        fill_span(canvas, top_left.y + (axes.y + row) / 2, top_left.x + (axes.x - at.x) / 2,
                  top_left.x + (axes.x + at.x) / 2);
    }
    filled_row = at.y;
    const cv::Point down = at + cv::Point(0, 2);
    at = at.x < 2 ? down : std::ranges::min({down, at + cv::Point(-2, 2), at + cv::Point(-2, 0)}, {}, miss);
  }
}

// A line of even width has one pixel more on one side.
void fill_line(Coverage& canvas, cv::Point from, cv::Point to, int width) {
  if (from == to) return fill_span(canvas, from.y, from.x, from.x);
  const cv::Point2d span = to - from;
  const auto scaled = [&](int length) {
    const double share = length / std::hypot(span.x, span.y);
    return cv::Point(half_inwards(share * span.x), half_inwards(share * span.y));
  };
  const cv::Point shorter = scaled((width - 1) / 2);
  const cv::Point longer = scaled(width / 2);
  const cv::Point left(-shorter.y, longer.x);
  const cv::Point right(longer.y, -shorter.x);
  fill_polygon(canvas, {from + left, to + left, to + right, from + right});
}

}  // namespace dyseg::pillow

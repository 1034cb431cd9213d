#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/core.h>

#include <dyseg/engine/report/html.h>

namespace dyseg {
namespace {

using Point = Curve::Point;

constexpr double kWidth = 520;
constexpr double kHeight = 220;
constexpr double kLeft = 54;
constexpr double kRight = kWidth - 20;
constexpr double kTop = 10;
constexpr double kBottom = kHeight - 24;
constexpr size_t kMostPoints = 400;
constexpr size_t kMostDots = 30;
constexpr std::array kColors{"#2f6fde", "#e08a1e", "#2a9d6f", "#b0499f", "#d62839", "#6c757d"};

/// From zero or below to a round number, in steps of 1, 2 or 5 times a power of ten.
class Axis {
 public:
  Axis(double least, double most, double from_pixel, double to_pixel) : from_(from_pixel), to_(to_pixel) {
    const double rough = (most > least ? most - least : 1) / 6;
    const double power = std::pow(10, std::floor(std::log10(rough)));
    step_ = power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
    first_ = static_cast<int>(std::floor(least / step_));
    last_ = std::max(static_cast<int>(std::ceil(most / step_ - 1e-9)), first_ + 1);
  }

  double pixel(double value) const { return from_ + (to_ - from_) * (value / step_ - first_) / (last_ - first_); }
  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int i = first_; i <= last_; ++i) values.push_back(i * step_);
    return values;
  }

 private:
  double from_, to_, step_;
  int first_, last_;
};

/// Means of neighbours, so that a long run's page stays small.
std::vector<Point> thinned(const std::vector<Point>& points) {
  const size_t group = (points.size() + kMostPoints - 1) / kMostPoints;
  std::vector<Point> means;
  for (size_t start = 0; start < points.size(); start += group) {
    const size_t end = std::min(start + group, points.size());
    Point& mean = means.emplace_back(Point{points[end - 1].iteration, 0});
    for (size_t i = start; i < end; ++i) mean.value += points[i].value / static_cast<double>(end - start);
  }
  return means;
}

std::string grid(const Axis& across, const Axis& up) {
  std::string svg;
  for (const double tick : up.ticks()) {
    svg += fmt::format(
        R"(<path class="grid" d="M{0} {1:.1f}H{2}"/><text x="{3}" y="{1:.1f}" dy="4" text-anchor="end">{4:g}</text>)",
        kLeft, up.pixel(tick), kRight, kLeft - 8, tick);
  }
  for (const double tick : across.ticks()) {
    svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{:.7g}</text>)", across.pixel(tick), kHeight - 6,
                       tick);
  }
  return svg;
}

std::string line(const std::vector<Point>& points, const char* color, const Axis& across, const Axis& up) {
  std::string corners;
  std::string dots;
  for (const auto& [iteration, value] : points) {
    corners += fmt::format("{:.1f},{:.1f} ", across.pixel(iteration), up.pixel(value));
    if (points.size() > kMostDots) continue;
    dots += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3" fill="{}"><title>{:.4g} at {}</title></circle>)",
                        across.pixel(iteration), up.pixel(value), color, value, iteration);
  }
  return fmt::format(R"(<polyline stroke="{}" points="{}"/>{})", color, corners, dots);
}

}  // namespace

std::string chart(const std::string& title, std::vector<Curve> curves) {
  std::erase_if(curves, [](const Curve& curve) { return curve.points.empty(); });
  if (curves.empty()) return "";
  double last_iteration = 0;
  double least = 0;
  double most = 0;
  std::string legend;
  for (size_t i = 0; i < curves.size(); ++i) {
    legend += fmt::format(R"(<span><i style="background:{}"></i>{} {:.4g}</span>)", kColors[i % kColors.size()],
                          html_escaped(curves[i].name), curves[i].points.back().value);
    curves[i].points = thinned(curves[i].points);
    for (const auto& [iteration, value] : curves[i].points) {
      last_iteration = std::max(last_iteration, iteration);
      least = std::min(least, value);
      most = std::max(most, value);
    }
  }
  const Axis across(0, last_iteration, kLeft, kRight);
  const Axis up(least, most, kBottom, kTop);
  std::string svg = grid(across, up);
  for (size_t i = 0; i < curves.size(); ++i) svg += line(curves[i].points, kColors[i % kColors.size()], across, up);
  return fmt::format(
      R"(<figure class="card"><figcaption><b>{0}</b>{1}</figcaption><svg role="img" aria-label="{0}" viewBox="0 0 {2} {3}">{4}</svg></figure>)"
      "\n",
      html_escaped(title), legend, kWidth, kHeight, svg);
}

}  // namespace dyseg

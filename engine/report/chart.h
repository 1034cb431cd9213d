#pragma once

#include <string>
#include <vector>

namespace dyseg {

struct Curve {
  struct Point {
    double iteration, value;
  };

  std::string name;
  std::vector<Point> points;
};

/// An HTML figure with the curves as SVG. Empty if they have no points.
std::string chart(const std::string& title, std::vector<Curve> curves);

}  // namespace dyseg

#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace dyseg {

/// As text of an element or of a quoted attribute.
std::string html_escaped(std::string_view text);
std::string data_url(std::string_view media_type, std::string_view bytes);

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

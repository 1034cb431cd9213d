#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace dyseg {

/// One of the tags that place a GeoTIFF on the earth. They are copied, not understood.
struct GeoTag {
  uint32_t tag, count;
  std::string bytes;
  bool operator==(const GeoTag&) const = default;
};

using Georeference = std::vector<GeoTag>;

}  // namespace dyseg

// A network as deep as HRNet looks thousands of pixels far, so its tiles would be nearly all halo. Passes that each
// take it only a part of the way need little.
#pragma once

#include <set>

#include <dyseg/framework/graph/trace.h>

namespace dyseg {

class PassBreaks {
 public:
  /// `reaches` are by step, and `is_plane` by value.
  PassBreaks(const Trace& trace, const std::vector<Reach>& reaches, const std::vector<bool>& is_plane,
             int64_t most_halo);

  /// Each starts a pass. They lie where the least must be kept.
  const std::set<size_t>& steps() const { return steps_; }
  /// Those that are made before a step, and read by it or later.
  std::vector<int> planes_across(size_t step) const;

 private:
  struct Read {
    int value;
    double halo;  ///< In the image's pixels.
  };
  size_t cheapest_between(size_t first, size_t last) const;

  const Trace& trace_;
  std::vector<std::vector<Read>> reads_;  // By step.
  std::vector<size_t> last_read_;         // By value.
  std::set<size_t> steps_;
};

}  // namespace dyseg

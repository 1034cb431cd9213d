// The parts of split_pairs().
#pragma once

#include <dyseg/data/check/inspection/inspection.h>

namespace dyseg {

using Group = std::vector<InspectedPair*>;

/// Pairs without a side, in groups that must stay on one.
struct Kinship {
  static Kinship of(InspectedPairs& pairs);

  std::vector<Group> groups;
  bool is_sequence = false;  ///< Each group also resembles the next, so a run of them is held out, with a gap.
};

/// Which of `count` things in a row a fold validates on, and what that leaves of the others.
class HeldRun {
 public:
  HeldRun(int64_t count, int64_t gap, const SplitOptions& options, int64_t fold);
  Split side_of(int64_t index) const;

 private:
  int64_t first_, end_, gap_;
};

// Each gives the parts for each fold.
std::vector<InspectedPairs> cut_stack(const InspectedPair& stack, const SplitOptions& options);
std::vector<InspectedPairs> cut_scene(const InspectedPair& scene, const SplitOptions& options);

}  // namespace dyseg

#pragma once

#include <optional>
#include <set>
#include <string>

#include <dyseg/data/images/label_file.h>

namespace dyseg {

/// Tells masks that number their objects, as Cellpose, StarDist and ImageJ write them, from masks of classes.
class ObjectNumbers {
 public:
  /// Of a mask that has been read: how many of its values, besides 0, are one small lump.
  static int64_t lumps_in(const LabelReader& mask);

  /// `values` are those of one mask, without the ignored ones.
  void add(std::set<int64_t> values, int64_t lumps);
  /// What gives them away, if anything does.
  std::optional<std::string> finding() const;

 private:
  bool all_count_from_one_ = true;
  std::set<int64_t> counts_, values_;
  int64_t uses_ = 0, lumps_ = 0;
};

}  // namespace dyseg

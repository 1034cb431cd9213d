#pragma once

#include <dyseg/framework/module.h>
#include <dyseg/framework/value.h>

namespace dyseg {

/// A config's `freeze`: parts of a network that training leaves alone, for the run or for its first steps.
class Freezing {
 public:
  /// `config` may be null.
  Freezing(const Value& config, Module& network);

  /// Freezes or thaws the parts for a step, which counts from 0. Returns whether they are frozen.
  bool prepare(int64_t step);
  /// For the log. Empty if there are no such parts.
  std::string describe() const;

 private:
  Module& network_;
  Module::Names tensors_;
  int64_t steps_ = INT64_MAX;
  bool is_frozen_ = false;
};

}  // namespace dyseg

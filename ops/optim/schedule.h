#pragma once

#include <dyseg/framework/options.h>

namespace dyseg {

/// The learning rate as a function of the step alone, so that it has no state to resume.
class Schedule {
 public:
  static constexpr const char* kKind = "lr_scheduler";

  virtual ~Schedule() = default;
  /// `step` counts from 0: iteration n uses step n - 1.
  double rate(int64_t step) const;

  /// `own` plus the options that every schedule has.
  static std::vector<Option> with_warmup(std::vector<Option> own);

 protected:
  explicit Schedule(const Options& options);
  /// The option `name` or, if it is not given, the job's iterations after the warm-up.
  int64_t span(const Options& options, std::string_view name) const;

 private:
  /// `step` counts from the end of the warm-up.
  virtual double rate_after_warmup(int64_t step) const = 0;

  int64_t warmup_steps_;
  double warmup_start_;
};

}  // namespace dyseg

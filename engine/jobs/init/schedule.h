#pragma once

#include <dyseg/engine/jobs.h>
#include <dyseg/framework/shape.h>

namespace dyseg {

/// Seconds on this machine.
struct Pace {
  /// Times the steps of the job's config for about `seconds`, and the inference of an image of `val_size`.
  static Pace of(const JobOptions& job, Size2 val_size, double val_area, double seconds);

  double start, step, validation;
};

struct RunLength {
  /// With `minutes`, as many steps as fit. Throws InputError if hardly any do.
  static RunLength of(int64_t iterations, const Pace& pace, std::optional<double> minutes);

  int64_t iterations, interval;
  double minutes;
};

}  // namespace dyseg

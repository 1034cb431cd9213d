#pragma once

#include <cstdint>

namespace dyseg {

/// Sums host memory over the ranks. It lives in a library of its own, so that only jobs with a launcher load MPI.
class Transport {
 public:
  struct Place {
    int rank = 0, count = 1, local_rank = 0, local_count = 1;
    int machine = 0;  ///< The first of the ranks that share it.
  };

  virtual ~Transport() = default;
  virtual Place place() const = 0;
  virtual void sum(float* values, int64_t count, bool in_background) = 0;
  virtual void sum(int64_t* values, int64_t count) = 0;
  virtual void finish_sums() = 0;
  virtual void leave() = 0;
  virtual void abort(int exit_status) = 0;
};

/// Only while there are several ranks.
Transport& transport();

extern "C" Transport* dyseg_start_mpi(double timeout_seconds);

}  // namespace dyseg

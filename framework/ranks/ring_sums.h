#pragma once

#include <array>
#include <deque>
#include <span>
#include <vector>

#include <mpi.h>

namespace dyseg {

/// Sums long arrays over the ranks, in place and without ever waiting.
///
/// An array is cut into chunks, and a chunk into one slice for each rank. The slices go round the ring once to collect
/// the terms, and once more to spread the sums. Each sum is finished by one rank, so all get the same bits.
/// Open MPI's MPI_Iallreduce is slower: its ranks take turns to add and to send, and it copies through fresh memory.
class RingSums {
 public:
  RingSums(int rank, int rank_count);

  /// Every rank must add the same counts in the same order, and leave the values alone until complete().
  void add(std::span<float> values);
  /// Does the work that is ready. Returns false if there was none.
  bool advance();
  bool complete() const;

 private:
  /// Chunks follow each other in a lane. Several lanes keep a network busy while this rank adds.
  struct Lane {
    int tag = 0;
    std::deque<std::span<float>> chunks;
    int step = 0;  // Of the first chunk.
    std::array<MPI_Request, 2> transfers{};
    std::vector<float> terms;
  };

  bool collects(const Lane& lane) const { return lane.step < rank_count_ - 1; }
  std::span<float> slice_sent_at(const Lane& lane, int step) const;
  void start_step(Lane& lane) const;
  void finish_step(Lane& lane) const;

  int rank_, rank_count_;
  MPI_Comm ring_ = MPI_COMM_NULL;
  std::vector<Lane> lanes_;
  size_t chunks_added_ = 0;
};

}  // namespace dyseg

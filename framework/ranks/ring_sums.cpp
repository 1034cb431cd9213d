#include <algorithm>
#include <functional>

#include <dyseg/framework/ranks/ring_sums.h>

namespace dyseg {
namespace {

constexpr int kLanes = 4;
constexpr size_t kSliceFloats = 1 << 16;  // So that the terms that arrive are still in the cache when they are added.

}  // namespace

RingSums::RingSums(int rank, int rank_count) : rank_(rank), rank_count_(rank_count), lanes_(kLanes) {
  MPI_Comm_dup(MPI_COMM_WORLD, &ring_);
  for (int tag = 0; tag < kLanes; ++tag) {
    lanes_[tag].tag = tag;
    lanes_[tag].terms.resize(kSliceFloats);
  }
}

void RingSums::add(std::span<float> values) {
  const size_t chunk_floats = kSliceFloats * rank_count_;
  for (size_t first = 0; first < values.size(); first += chunk_floats) {
    Lane& lane = lanes_[chunks_added_++ % kLanes];
    lane.chunks.push_back(values.subspan(first, std::min(chunk_floats, values.size() - first)));
    if (lane.chunks.size() == 1) start_step(lane);
  }
}

bool RingSums::advance() {
  bool advanced = false;
  for (Lane& lane : lanes_) {
    int done = 0;
    if (!lane.chunks.empty()) MPI_Testall(2, lane.transfers.data(), &done, MPI_STATUSES_IGNORE);
    if (done == 0) continue;
    advanced = true;
    finish_step(lane);
    if (!lane.chunks.empty()) start_step(lane);
  }
  return advanced;
}

bool RingSums::complete() const {
  return std::ranges::all_of(lanes_, [](const Lane& lane) { return lane.chunks.empty(); });
}

// What arrives in one step is passed on in the next.
std::span<float> RingSums::slice_sent_at(const Lane& lane, int step) const {
  const std::span<float> chunk = lane.chunks.front();
  const size_t index = (rank_ + 2 * rank_count_ - step) % rank_count_;
  const size_t first = chunk.size() * index / rank_count_;
  return chunk.subspan(first, chunk.size() * (index + 1) / rank_count_ - first);
}

void RingSums::start_step(Lane& lane) const {
  const std::span<float> leaving = slice_sent_at(lane, lane.step);
  const std::span<float> arriving = slice_sent_at(lane, lane.step + 1);
  MPI_Irecv(collects(lane) ? lane.terms.data() : arriving.data(), static_cast<int>(arriving.size()), MPI_FLOAT,
            (rank_ + rank_count_ - 1) % rank_count_, lane.tag, ring_, &lane.transfers.front());
  MPI_Isend(leaving.data(), static_cast<int>(leaving.size()), MPI_FLOAT, (rank_ + 1) % rank_count_, lane.tag, ring_,
            &lane.transfers.back());
}

void RingSums::finish_step(Lane& lane) const {
  if (collects(lane)) {
    const std::span<float> own = slice_sent_at(lane, lane.step + 1);
    std::transform(own.begin(), own.end(), lane.terms.begin(), own.begin(), std::plus<>());
  }
  if (++lane.step < 2 * (rank_count_ - 1)) return;
  lane.chunks.pop_front();
  lane.step = 0;
}

}  // namespace dyseg

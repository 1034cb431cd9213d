#include <algorithm>
#include <array>
#include <chrono>
#include <deque>
#include <functional>
#include <span>
#include <thread>
#include <vector>

#include <mpi.h>

#include <dyseg/framework/error.h>
#include <dyseg/framework/ranks/transport.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {

namespace {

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

constexpr int kLanes = 4;
constexpr size_t kSliceFloats = 1 << 16;  // So that the terms that arrive are still in the cache when they are added.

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

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

Transport::Place start_and_find_place() {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  Transport::Place place;
  MPI_Comm_rank(MPI_COMM_WORLD, &place.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &place.count);
  MPI_Comm machine = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_rank(machine, &place.local_rank);
  MPI_Comm_size(machine, &place.local_count);
  MPI_Allreduce(&place.rank, &place.machine, 1, MPI_INT, MPI_MIN, machine);
  MPI_Comm_free(&machine);
  return place;
}

/// Every call is non-blocking and polled, so that a wait can time out. MPI's own errors end the job with its message.
class MpiTransport : public Transport {
 public:
  explicit MpiTransport(double timeout_seconds)
      : timeout_(timeout_seconds), place_(start_and_find_place()), background_(place_.rank, place_.count) {}

  Place place() const override { return place_; }

  void sum(float* values, int64_t count, bool in_background) override {
    if (!in_background) return sum_now(values, count, MPI_FLOAT);
    background_.add({values, static_cast<size_t>(count)});
    while (background_.advance()) {
    }
  }

  void sum(int64_t* values, int64_t count) override { sum_now(values, count, MPI_INT64_T); }

  void finish_sums() override {
    wait_until([&] { return background_.complete(); });
  }

  void leave() override {
    int64_t arrived = 1;
    sum(&arrived, 1);
    MPI_Finalize();
  }

  void abort(int exit_status) override { MPI_Abort(MPI_COMM_WORLD, exit_status); }

 private:
  enum Tag { kRollCall = 1, kPresent };

  void sum_now(void* values, int64_t count, MPI_Datatype type) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, values, static_cast<int>(count), type, MPI_SUM, MPI_COMM_WORLD, &request);
    wait_until([&] {
      int done = 0;
      MPI_Test(&request, &done, MPI_STATUS_IGNORE);
      return done != 0;
    });
  }

  /// Spends the wait on the background sums.
  void wait_until(const std::function<bool()>& is_over) {
    // Beside a busy process, a yield gives away a whole time slice, while a thread that wakes goes first.
    constexpr double kSpinSeconds = 200e-6;
    constexpr double kNapSeconds = 0.05;
    for (auto idle_since = Clock::now(); !is_over();) {
      if (background_.advance()) {
        idle_since = Clock::now();
        continue;
      }
      const double idle = seconds_since(idle_since);
      if (idle > timeout_) fail_naming_the_late();
      if (idle > kNapSeconds) {
        answer_and_rest();
      } else if (idle > kSpinSeconds) {
        std::this_thread::sleep_for(std::chrono::microseconds(20));
      }
    }
  }

  static void send(int rank, Tag tag) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isend(nullptr, 0, MPI_BYTE, rank, tag, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
  }

  /// The sender of a waiting message, or -1.
  static int receive(Tag tag) {
    int found = 0;
    MPI_Status status{};
    MPI_Iprobe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &found, &status);
    if (found == 0) return -1;
    MPI_Recv(nullptr, 0, MPI_BYTE, status.MPI_SOURCE, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return status.MPI_SOURCE;
  }

  static void answer_and_rest() {
    if (const int asker = receive(kRollCall); asker >= 0) send(asker, kPresent);
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }

  /// Ranks that wait, as this one does, answer a roll call. The one that they wait for does not.
  [[noreturn]] void fail_naming_the_late() const {
    constexpr double kRollCallSeconds = 1;
    std::vector<std::string> late;
    for (int rank = 0; rank < place_.count; ++rank) {
      late.push_back(std::to_string(rank));
      send(rank, kRollCall);
    }
    for (const auto begin = Clock::now(); seconds_since(begin) < kRollCallSeconds; answer_and_rest()) {
      std::erase(late, std::to_string(receive(kPresent)));
    }
    if (late.empty()) throw Error("all ranks have waited {} s for each other. Is the network up?", timeout_);
    throw Error("rank {} has not answered for {} s. If it is only slow, raise --timeout.", join(late, 16), timeout_);
  }

  double timeout_;
  Place place_;
  RingSums background_;
};

}  // namespace

Transport* dyseg_start_mpi(double timeout_seconds) {
  static MpiTransport transport(timeout_seconds);
  return &transport;
}

}  // namespace dyseg

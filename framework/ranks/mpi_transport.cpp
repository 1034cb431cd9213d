#include <chrono>
#include <functional>
#include <thread>

#include <mpi.h>

#include <dyseg/framework/error.h>
#include <dyseg/framework/ranks/ring_sums.h>
#include <dyseg/framework/ranks/transport.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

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

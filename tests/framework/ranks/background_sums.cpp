// To be started by mpirun. Ends with status 0 if sums of awkward lengths, all under way at once, are right on this
// rank.
#include <vector>

#include <fmt/format.h>

#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/ranks/transport.h>

namespace dyseg {
namespace {

/// A small integer, so that sums are exact in any order. Its period is prime, so that a shifted slice shows.
float term(int rank, size_t array, size_t i) { return static_cast<float>((i + 7 * array) % 1009 * (rank + 1) + rank); }

int64_t count_wrong_sums() {
  std::vector<std::vector<float>> arrays;
  for (const size_t length : {1, 0, 2, 3'000'017, 5, 1 << 17, 3 << 16, (3 << 16) + 1, 1'000'003}) {
    const size_t array = arrays.size();
    std::vector<float>& values = arrays.emplace_back(length);
    for (size_t i = 0; i < length; ++i) values[i] = term(rank(), array, i);
    transport().sum(values.data(), std::ssize(values), true);
    wait_for_ranks();  // As batch norm's sums come between the buckets.
  }
  transport().finish_sums();
  int64_t wrong = 0;
  for (size_t array = 0; array < arrays.size(); ++array) {
    for (size_t i = 0; i < arrays[array].size(); ++i) {
      float expected = 0;
      for (int other = 0; other < rank_count(); ++other) expected += term(other, array, i);
      wrong += arrays[array][i] == expected ? 0 : 1;
    }
  }
  return wrong;
}

}  // namespace
}  // namespace dyseg

int main() {
  dyseg::join_ranks(60);
  const int64_t wrong = dyseg::count_wrong_sums();
  fmt::print("rank {} of {}: {} wrong sums\n", dyseg::rank(), dyseg::rank_count(), wrong);
  dyseg::leave_ranks();
  return wrong == 0 ? 0 : 1;
}

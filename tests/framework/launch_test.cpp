#include <cmath>

#include <dyseg/framework/backend/kernel_math.h>
#include <dyseg/framework/launch.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

constexpr Device kCpu = Device::cpu();

struct ValueAndSquare {
  const float* x;
  int64_t columns;
  Sums<2> operator()(int64_t row, int64_t column) const {
    const float value = x[row * columns + column];
    return {{value, value * value}};
  }
};

TEST(Launch, SumsDoNotDependOnTheThreadCount) {
  const Tensor x = random_tensor({10007, 19}, 1);
  const int threads = thread_count();
  std::vector<std::vector<float>> results;
  for (const int count : {1, 2, 5}) {
    set_thread_count(count);
    results.push_back(sum_rows(kCpu, {10007, 19}, ValueAndSquare{x.data(), 19}).to_vector());
  }
  set_thread_count(threads);
  EXPECT_THAT(results, testing::Each(results[0]));
}

TEST(Launch, TheGpuOrderOfSummingGivesTheSameOnTheHost) {
  for (const Grid grid : {Grid{1, 1}, Grid{65, 3}, Grid{10007, 19}, Grid{300'000, 1}}) {
    const Tensor x = random_tensor({grid.rows, grid.columns}, 1);
    const ValueAndSquare kernel{x.data(), grid.columns};
    const Tensor in_lanes = detail::sum_rows_in_lanes(
        kCpu, grid, kernel, [](Grid lanes, const auto& pass) { for_each(kCpu, lanes, pass); });
    EXPECT_LT(relative_error(in_lanes, sum_rows(kCpu, grid, kernel)), 1e-6);
  }
}

TEST(KernelMath, ExpIsWithinTwoUnitsInTheLastPlace) {
  for (int i = 0; i <= 860'000; ++i) {
    const float x = static_cast<float>(i) * -1e-4F;
    ASSERT_NEAR(exp_nonpositive(x) / std::exp(static_cast<double>(x)), 1, 0x1p-22) << x;
  }
  EXPECT_EQ(exp_nonpositive(-INFINITY), 0);
}

}  // namespace
}  // namespace dyseg::test

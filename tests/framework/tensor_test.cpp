#include <cmath>

#include "support/support.h"

namespace dyseg::test {
namespace {

TEST(Tensor, IsLogicallyNchwAndStoredChannelsLast) {
  const Tensor x = from_vector({1, 2, 1, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_THAT(std::vector(x.data(), x.data() + 6), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(x.to_vector(), ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST(Tensor, CloneCopiesAndDetachShares) {
  const Tensor x = from_vector({1}, {1});
  const Tensor copy = x.clone();
  x.detach().mutable_data()[0] = 2;
  EXPECT_EQ(x.item(), 2);
  EXPECT_EQ(copy.item(), 1);
}

TEST(Tensor, CastsRoundToEvenAndKeepLargeIntegers) {
  const auto through_bfloat16 = [](float value) { return cast(from_vector({}, {value}), DType::BFloat16).item(); };
  EXPECT_EQ(through_bfloat16(257), 256);
  EXPECT_EQ(through_bfloat16(259), 260);
  EXPECT_TRUE(std::isnan(through_bfloat16(NAN)));
  EXPECT_THAT(cast(from_vector<int32_t>({1}, {INT32_MAX}), DType::Int64).to_vector<int64_t>(), ElementsAre(INT32_MAX));
}

TEST(Tensor, MetaCountsBytesPastFourBillionElementsAndHasNoValues) {
  const size_t before = memory_stats(Device::meta()).allocated;
  const Tensor x = full({1, 16, 1 << 15, 1 << 15}, 1, Device::meta());
  EXPECT_EQ(memory_stats(Device::meta()).allocated - before, size_t{1} << 36);
  EXPECT_THAT(message_of([] { zeros({}, Device::meta()).item(); }), HasSubstr("no values"));
}

TEST(Tensor, Refusals) {
  EXPECT_THAT(message_of([] { Tensor().shape(); }), HasSubstr("undefined"));
  EXPECT_THAT(message_of([] { empty({2, -1}, Device::cpu()); }), HasSubstr("extent -1"));
  EXPECT_THAT(message_of([] { empty({INT64_MAX, 4}, Device::cpu()); }), HasSubstr("too large"));
  EXPECT_THAT(message_of([] { from_vector({3}, {1, 2}); }), HasSubstr("needs 3 values"));
}

TEST(Device, AutoSaysWhatItTook) {
  const DeviceChoice choice = choose_device("auto");
  const std::string obstacle = why_unavailable(Device::cuda());
  EXPECT_EQ(choice.device, obstacle.empty() ? Device::cuda() : Device::cpu());
  EXPECT_THAT(choice.description, AllOf(testing::StartsWith(choice.device.name()), HasSubstr(obstacle)));
  EXPECT_THAT(input_error([] { choose_device("cuda:x"); }), HasSubstr("unknown device"));
  EXPECT_THAT(message_of([] { choose_device("cuda:999"); }), HasSubstr("--device cpu"));
}

}  // namespace
}  // namespace dyseg::test

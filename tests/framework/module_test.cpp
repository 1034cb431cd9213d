#include <dyseg/models/layers.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

using testing::Key;

struct Net : Module {
  ConvBn& stem = add<ConvBn>("stem", 16, 64, Conv2dOptions{.kernel = 3, .bias = false});
  Dropout& drop = add<Dropout>("drop", 0.5F);
};

std::vector<float> weight_of(const Module& net) { return net.state().at("stem._conv.weight").to_vector(); }

TEST(Module, NamesTensorsByTheirPath) {
  const Net net;
  EXPECT_THAT(net.parameters(),
              ElementsAre(Key("stem._batch_norm.bias"), Key("stem._batch_norm.weight"), Key("stem._conv.weight")));
  EXPECT_TRUE(net.state().contains("stem._batch_norm._variance"));
}

TEST(Module, FirstValuesFollowTheKeyAndHesRule) {
  Net a;
  Net b;
  a.initialize(Device::cpu(), RandomKey(1));
  b.initialize(Device::cpu(), RandomKey(1));
  EXPECT_EQ(weight_of(a), weight_of(b));
  b.initialize(Device::cpu(), RandomKey(2));
  EXPECT_NE(weight_of(a), weight_of(b));
  const Tensor w = a.state().at("stem._conv.weight");
  EXPECT_NEAR(mean(w).item(), 0, 0.005);
  EXPECT_NEAR(mean(w * w).item(), 2.0 / (9 * 16), 0.0007);
}

TEST(Module, LoadCopiesAndChangesNothingIfItFails) {
  Net a;
  Net b;
  a.initialize(Device::cpu(), RandomKey(1));
  b.load(a.state(), Device::cpu());
  const auto loaded = weight_of(a);
  a.state().at("stem._conv.weight").mutable_data()[0] = 9;
  NamedTensors bad = a.state();
  bad["unknown"] = zeros({1}, Device::cpu());
  EXPECT_THAT(message_of([&] { b.load(bad, Device::cpu()); }), HasSubstr("no tensor 'unknown'"));
  EXPECT_EQ(weight_of(b), loaded);
}

TEST(Module, ErrorsNameTheLayer) {
  const Net net;
  EXPECT_THAT(message_of([&] {
                net.stem(zeros({1, 16, 4, 4}, Device::cpu()));
              }),
              AllOf(HasSubstr("conv2d (stem._conv)"), HasSubstr("initialize()")));
}

TEST(Module, DropoutFollowsTheModeAndTheSeed) {
  Net net;
  const Tensor x = full({1, 4, 8, 8}, 1, Device::cpu());
  seed_layers({RandomKey(3)});
  const auto first = net.drop(x).to_vector();
  EXPECT_NE(net.drop(x).to_vector(), first);
  seed_layers({RandomKey(3)});
  EXPECT_EQ(net.drop(x).to_vector(), first);
  net.set_training(false);
  EXPECT_EQ(net.drop(x).to_vector(), x.to_vector());
}

TEST(Module, AFrozenBatchNormPassesGradientsAndLearnsNothing) {
  BatchNorm2d norm(2);
  norm.initialize(Device::cpu(), RandomKey(0));
  norm.set_frozen(true);
  const Tensor x = trainable(random_tensor({2, 2, 3, 3}, 1));
  sum(norm(x)).backward();
  EXPECT_NEAR(mean(x.grad()).item(), 1, 1e-5);
  EXPECT_FALSE(norm.state().at("weight").grad().defined());
  EXPECT_THAT(norm.state().at("_mean").to_vector(), ElementsAre(0, 0));
}

}  // namespace
}  // namespace dyseg::test

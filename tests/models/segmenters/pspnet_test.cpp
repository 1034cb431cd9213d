#include <dyseg/framework/registry.h>
#include <dyseg/models/model.h>
#include <dyseg/ops/loss.h>
#include <dyseg/ops/optimizer.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

int64_t trainable_values(const Module& module) {
  int64_t count = 0;
  for (const auto& [name, parameter] : module.parameters()) count += parameter.count();
  return count;
}

TEST(ResNetVd, HasPaddleSegsTensorCounts) {
  const std::vector<std::tuple<int, size_t, int64_t>> expected{
      {18, 115, 11'199'968}, {34, 195, 21'308'128}, {50, 275, 23'527'264}, {101, 530, 42'519'392}};
  for (const auto& [depth, tensors, values] : expected) {
    const auto backbone = build<Backbone>(yaml(fmt::format("type: ResNet{}_vd", depth)));
    EXPECT_EQ(backbone->state().size(), tensors);
    EXPECT_EQ(trainable_values(*backbone), values);
  }
}

TEST(ResNetVd, OutputStrideSetsTheLastStagesSize) {
  for (const int64_t stride : {8, 16, 32}) {
    const auto backbone = build<Backbone>(yaml(fmt::format("{{type: ResNet50_vd, output_stride: {}}}", stride)));
    EXPECT_EQ((*backbone)(empty({2, 3, 97, 129}, Device::meta())).back().shape(),
              Shape({2, 2048, 96 / stride + 1, 128 / stride + 1}));
  }
}

TEST(PspNet, HasPaddleSegsTensors) {
  const auto model = build<SegmentationModel>(yaml("{type: PSPNet, num_classes: 11, backbone: {type: ResNet50_vd}}"));
  const NamedTensors state = model->state();
  EXPECT_EQ(state.size(), 315);
  EXPECT_EQ(trainable_values(*model), 67'853'686);
  EXPECT_EQ(state.at("head.psp_module.conv_bn_relu2._conv.weight").shape(), Shape({1024, 4096, 3, 3}));
  EXPECT_EQ(state.at("head.psp_module.stages.3.1._conv.bias").shape(), Shape({512}));
  EXPECT_EQ(state.at("backbone.bb_1_0.short._batch_norm._variance").shape(), Shape({512}));
  EXPECT_THAT(model->classifiers(), ElementsAre("head.conv", "head.auxlayer.conv"));
}

TEST(PspNet, AStepRunsOnShapesAloneAndFreesItsActivations) {
  const auto model = build<SegmentationModel>(yaml("{type: PSPNet, num_classes: 11, backbone: {type: ResNet50_vd}}"));
  const size_t before = memory_stats(Device::meta()).allocated;
  reset_peak_memory(Device::meta());
  {
    const auto outputs = (*model)(empty({2, 3, 512, 512}, Device::meta()));
    ASSERT_EQ(outputs.size(), 2);
    (sum(outputs[0].full_size()) + sum(outputs[1].full_size())).backward();
  }
  for (const auto& [name, parameter] : model->parameters()) EXPECT_TRUE(parameter.grad().defined()) << name;
  model->clear_grads();
  EXPECT_GT(memory_stats(Device::meta()).peak_allocated - before, size_t{1} << 30);
  EXPECT_EQ(memory_stats(Device::meta()).allocated, before);
}

TEST(PspNet, LearnsABatchInMemoryThatStopsGrowing) {
  const auto model = build<SegmentationModel>(
      yaml("{type: PSPNet, num_classes: 3, pp_out_channels: 32, backbone: {type: ResNet18_vd, output_stride: 16}}"));
  model->initialize(Device::cpu(), RandomKey(0));
  const Criterion criterion(yaml("{types: [{type: CrossEntropyLoss}], coef: [1, 0.4]}"), 2, 3, 255);
  const auto optimizer = build<Optimizer>(yaml("type: sgd"));
  const Tensor images = resize(random_tensor({2, 3, 2, 2}, 1), 64);
  const Tensor labels = argmax(images);
  std::vector<float> losses;
  int64_t after_warmup = 0;
  for (int step = 0; step < 20; ++step) {
    if (step == 5) after_warmup = memory_stats(Device::cpu()).raw_allocations;
    const Tensor loss = criterion((*model)(images), labels);
    loss.backward();
    optimizer->step(model->parameters(), 0.02);
    model->clear_grads();
    losses.push_back(loss.item());
  }
  EXPECT_LT(losses.back(), losses.front() / 5);
  EXPECT_EQ(memory_stats(Device::cpu()).raw_allocations, after_warmup);
}

}  // namespace
}  // namespace dyseg::test

// Work that repeats as a graph, on the stand-ins.
#include <future>

#include <dyseg/engine/infer/forward_pass.h>
#include <dyseg/engine/train/trainee.h>
#include <dyseg/framework/backend/backend.h>
#include <dyseg/framework/registry.h>
#include <dyseg/models/layers.h>

#include "framework/cuda/fixture.h"

namespace dyseg::test {
namespace {

using Tensors = Tensors;

constexpr int kRuns = 8;

class Replaying : public StandIn {
 protected:
  Replaying() { configure(kGpu, tuned(Precision::Bf16)); }

  /// Whether each run of `doubles` doubled its own input. The host waits only after the last.
  static bool doubles_each_input(const Replay::Work& doubles, int64_t size = 1000) {
    Replay replay(kGpu, "The work");
    Tensors results;
    for (int i = 0; i < kRuns; ++i)
      results.push_back(replay.run({full({size}, static_cast<float>(i), Device::cpu())}, 0, doubles)[0]);
    float expected = -2;
    return std::ranges::all_of(results, [&](const Tensor& y) { return y.to_vector().back() == (expected += 2); });
  }

  static Tensors twice(const Tensors& x) { return {x[0] * 2}; }
};

enum class Rate { Live, ByValue };

/// The weights after twenty steps with a falling rate.
std::vector<float> trained(GpuPath path, Rate rate) {
  configure(kGpu, tuned(Precision::Bf16, path));
  const auto layer = std::make_shared<Conv2d>(8, 8, Conv2dOptions{});
  layer->initialize(kGpu, RandomKey(1));
  Trainee trainee(layer, yaml("type: Adam"), yaml("{type: PolynomialDecay, learning_rate: 0.1}"), 20);
  const auto optimizer = build<Optimizer>(yaml("type: Adam"));
  const DivergenceGuard guard(kGpu);
  Replay replay(kGpu, "The step");
  for (int64_t step = 0; step < 20; ++step) {
    replay.run({random_tensor({1, 8, 3, 3}, step)}, 0, [&](const Tensors& x) {
      mean(softplus((*layer)(x[0]))).backward();
      rate == Rate::Live ? trainee.update([&step] { return step; }, guard)
                         : optimizer->step(layer->parameters(), trainee.rate(step));
      trainee.clear_gradients();
      return Tensors{};
    });
  }
  return layer->parameters().at("weight").to_vector();
}

TEST_F(Replaying, ARateGivenByValueFails) {
  const std::vector<float> eager = trained(GpuPath::Eager, Rate::Live);
  EXPECT_EQ(trained(GpuPath::Eager, Rate::ByValue), eager);
  EXPECT_EQ(trained(GpuPath::Graphs, Rate::Live), eager);
  EXPECT_EQ(counters().graph_launches, 18);
  EXPECT_NE(trained(GpuPath::Graphs, Rate::ByValue), eager);
}

TEST_F(Replaying, UploadsOverlapTheLaunchBeforeAndNeverOvertakeIt) {
  EXPECT_TRUE(doubles_each_input(twice));
  EXPECT_EQ(counters().graph_launches, kRuns - 2);
  faults().side_streams_run_early = true;
  EXPECT_TRUE(doubles_each_input(twice));
  EXPECT_EQ(counters().overlapped_uploads, kRuns - 3) << "all but the first graph's";
  EXPECT_TRUE(doubles_each_input(twice, 6'000'000)) << "through both halves of the staging memory";
}

TEST_F(Replaying, AMissingWaitBetweenTheStreamsFails) {
  faults().skips_event_waits = true;
  EXPECT_FALSE(doubles_each_input(twice));
}

TEST_F(Replaying, WhatCannotBeCapturedRunsAsItIsAfterOneNote) {
  Tensors kept;
  const std::vector<std::pair<const char*, std::function<void(const Tensor&)>>> obstacles{
      {"it reads values from the GPU", [](const Tensor& x) { x.to_vector(); }},
      {"it sends values to the GPU", [](const Tensor& /*x*/) { from_vector({1}, {1.0F}, kGpu); }},
      {"it waits for the GPU", [](const Tensor& /*x*/) { synchronize(kGpu); }},
      {"it takes its random key on the host", [](const Tensor& /*x*/) { next_layer_randomness(); }},
      {"it keeps a new tensor each time", [&](const Tensor& x) { kept.push_back(x.clone()); }},
      {"it does not use memory in the same way", [size = 0](const Tensor& /*x*/) mutable { zeros({++size}, kGpu); }},
      {"its capture failed", [](const Tensor& /*x*/) { faults().refuses_graphs = true; }}};
  for (const auto& obstacle : obstacles) {
    const auto work = [&](const Tensors& x) { return obstacle.second(x[0]), twice(x); };
    const std::string log = log_of([&] { EXPECT_TRUE(doubles_each_input(work)); });
    EXPECT_THAT(log, HasSubstr(fmt::format("The work runs without a CUDA graph, because {}", obstacle.first)));
    EXPECT_EQ(count_of("\n", log), 1);
  }
  EXPECT_EQ(counters().graph_launches, 0);
}

TEST_F(Replaying, ThePoolCountsUnderTheLimit) {
  constexpr int64_t kFloats = 5 << 20;
  constexpr size_t kTensorBytes = kFloats * sizeof(float);
  {
    Replay replay(kGpu, "The work");
    for (int i = 0; i < Replay::kRunsToSettle; ++i) replay.run({zeros({kFloats}, Device::cpu())}, 0, twice);
    EXPECT_EQ(memory_stats(kGpu).allocated, 3 * kTensorBytes) << "the input, its landing place and the result";
    replay.release();
    EXPECT_EQ(memory_stats(kGpu).allocated, 0);
  }
  set_memory_limit(kGpu, 5 * kTensorBytes / 2);
  reset_peak_memory(kGpu);
  const auto last = [](const Tensors& x) { return Tensors{twice(x)[0].elements(kFloats - 1, {1})}; };
  EXPECT_THAT(log_of([&] { EXPECT_TRUE(doubles_each_input(last, kFloats)); }),
              HasSubstr("does not fit under the limit"));
  EXPECT_LE(memory_stats(kGpu).peak_reserved, 5 * kTensorBytes / 2);
}

TEST_F(Replaying, AWeightThatOtherWorkChangesIsSeen) {
  Conv2d layer(8, 8, {.bias = false});
  layer.initialize(kGpu, RandomKey(1));
  const Tensor weight = layer.parameters().at("weight");
  const Tensor x = random_tensor({1, 8, 3, 3}, 1);
  Replay replay(kGpu, "The work");
  const auto settled = [&] {
    const auto run = [&] {
      return replay.run({x}, 0, [&](const Tensors& in) { return Tensors{to_float32(layer(in[0])).detach()}; })[0];
    };
    const Tensor first = run();
    for (int i = 0; i < Replay::kRunsToSettle; ++i) EXPECT_EQ(run().to_vector(), first.to_vector());
    return first;
  };
  const Tensor before = settled();
  accumulate(weight, weight);
  EXPECT_EQ(settled().to_vector(), (before * 2).to_vector()) << "its bfloat16 copy is out of date";
  layer.load({{"weight", zeros(weight.shape(), Device::cpu())}}, kGpu);
  EXPECT_THAT(settled().to_vector(), testing::Each(0));
  EXPECT_EQ(counters().captures, 3);
}

TEST_F(Replaying, AnotherThreadCanUseTheGpuDuringACapture) {
  const auto work = [](const Tensors& x) {
    EXPECT_EQ(std::async(std::launch::async, [] { return (full({}, 3, kGpu) * 2).item(); }).get(), 6);
    return twice(x);
  };
  EXPECT_TRUE(doubles_each_input(work));
  EXPECT_EQ(counters().graph_nodes, 1);
}

TEST_F(Replaying, InferenceAtARepeatedSizeIsOneLaunchAndGivesTheSame) {
  const Model whole({yaml("{type: PSPNet, num_classes: 3, pp_out_channels: 8, bin_sizes: [1, 2], backbone: "
                          "{type: ResNet18_vd, base_channels: 2}}"),
                     {},
                     {},
                     {}},
                    kGpu);
  const auto& model = whole.network;
  model->initialize(kGpu, RandomKey(1));
  model->set_training(false);
  ForwardPass forward(whole);
  const NoGrad no_grad;
  for (const int64_t width : {24, 33}) {
    int64_t launches = 0;
    for (int i = 0; i < ForwardPass::kRunsToSettle; ++i) {
      const Tensor image = random_tensor({1, 3, 24, width}, i, kGpu);
      const Tensor expected = to_float32((*model)(image).front().coarse);
      const int64_t before = counters().launches;
      EXPECT_EQ(forward.logits(image).coarse.to_vector(), expected.to_vector());
      launches = counters().launches - before;
    }
    EXPECT_EQ(launches, 0);
  }
  EXPECT_EQ(counters().captures, 2);
  const size_t with_graph = memory_stats(kGpu).allocated;
  forward.release_caches();
  EXPECT_LT(memory_stats(kGpu).allocated, with_graph);
}

}  // namespace
}  // namespace dyseg::test

// The framework on its own: a small network learns to find faint discs in noise.
#include <cmath>

#include <dyseg/framework/registry.h>
#include <dyseg/models/layers.h>
#include <dyseg/ops/optimizer.h>

using namespace dyseg;  // NOLINT(google-build-using-namespace)

namespace {

class DiscFinder : public Module {
 public:
  Tensor operator()(const Tensor& image) const { return resize_like(classify_(widen_(reduce_(image))), image); }

 private:
  ConvBn& reduce_ = add<ConvBn>("reduce", 1, 16, Conv2dOptions{.kernel = 3, .stride = 2});
  ConvBn& widen_ = add<ConvBn>("widen", 16, 16, Conv2dOptions{.kernel = 3, .dilation = 2});
  Conv2d& classify_ = add<Conv2d>("classify", 16, 2, Conv2dOptions{});
};

std::pair<Tensor, Tensor> draw_batch(RandomKey key, Device device) {
  constexpr int64_t kBatch = 8;
  constexpr int64_t kSide = 48;
  std::vector<float> pixels;
  std::vector<int32_t> labels;
  RandomStream random(key.derive("centres"));
  for (int64_t n = 0; n < kBatch; ++n) {
    const int64_t top = random.integer(0, kSide);
    const int64_t left = random.integer(0, kSide);
    for (int64_t i = 0; i < kSide * kSide; ++i) {
      const int64_t row = i / kSide;
      labels.push_back(std::hypot(i % kSide - left, row - top) < 16 ? 1 : 0);
      pixels.push_back(static_cast<float>(labels.back()) + key.normal(std::ssize(pixels)));
    }
  }
  return {from_vector({kBatch, 1, kSide, kSide}, pixels, device), from_vector({kBatch, kSide, kSide}, labels, device)};
}

}  // namespace

int main() {
  const Device device = choose_device("auto").device;
  const RandomKey seed(0);
  DiscFinder model;
  model.initialize(device, seed);
  const auto optimizer = build<Optimizer>(Value::map({{"type", "sgd"}, {"momentum", "0.9"}}));

  for (int step = 1; step <= 200; ++step) {
    const auto [images, labels] = draw_batch(seed.derive(step), device);
    const Tensor loss = cross_entropy(model(images), labels);
    loss.backward();
    optimizer->step(model.parameters(), 0.05);
    model.clear_grads();
    if (step % 50 == 0) fmt::print("step {}: loss {:.3f}\n", step, loss.item());
  }

  model.set_training(false);
  const NoGrad no_grad;
  const auto [images, labels] = draw_batch(seed.derive("test"), device);
  const Tensor right = compare(argmax(model(images)), Comparison::Equal, labels);
  fmt::print("accuracy: {:.0f}%\n", 100 * mean(cast(right, DType::Float32)).item());
}

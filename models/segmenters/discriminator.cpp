#include <dyseg/models/segmenters/discriminator.h>

namespace dyseg {

Discriminator::Discriminator(int64_t classes, int64_t channels) {
  const Conv2dOptions halving{.kernel = 4, .stride = 2, .padding = 1};
  int64_t in = classes;
  for (int i = 0; i < 4; ++i) {
    layers_.push_back(&add<Conv2d>(fmt::format("{}conv{}", kPrefix, i + 1), in, channels << i, halving));
    in = channels << i;
  }
  layers_.push_back(&add<Conv2d>(fmt::format("{}classifier", kPrefix), in, 1, halving));
}

Tensor Discriminator::operator()(const Tensor& probabilities) const {
  Tensor x = probabilities;
  for (size_t i = 0; i + 1 < layers_.size(); ++i) x = leaky_relu((*layers_[i])(x), 0.2F);
  return resize_like(to_float32((*layers_.back())(x)), probabilities, true);
}

}  // namespace dyseg

#include <dyseg/engine/train/weight_average.h>
#include <dyseg/ops/optim/all_tensors.h>

namespace dyseg {

WeightAverage::WeightAverage(const Model& source, double decay)
    : source_(source), model_(source.card, source.device), decay_(decay) {
  model_.network->set_training(false);
  model_.network->set_stop_gradient(true);
}

void WeightAverage::restart() const { model_.network->load(source_.network->state(), model_.device); }

void WeightAverage::update(int64_t count) const {
  const double share = std::max(1 / static_cast<double>(count), 1 - decay_);
  move_towards(model_.network->state(), source_.network->state(), static_cast<float>(share));
}

}  // namespace dyseg

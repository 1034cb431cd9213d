#include <cmath>
#include <numbers>

#include <dyseg/framework/memory/observer.h>
#include <dyseg/framework/random.h>

namespace dyseg {
namespace {

thread_local LayerRandomness of_layers{RandomKey(0)};
thread_local int64_t layer_draws = 0;

}  // namespace

RandomKey RandomKey::derive(std::string_view name) const {
  RandomKey key = derive(-1);
  for (const char letter : name) key = key.derive(static_cast<unsigned char>(letter));
  return key;
}

// Box and Muller's transform, on the two halves of one word.
float RandomKey::normal(int64_t position) const {
  const uint64_t word = bits(position);
  const float radial = static_cast<float>((word >> 40) + 1) * 0x1p-24F;
  const float turn = static_cast<float>(word & 0xffffffU) * 0x1p-24F;
  return std::sqrt(-2 * std::log(radial)) * std::cos(2 * std::numbers::pi_v<float> * turn);
}

double RandomStream::uniform(double low, double high) {
  return low + (high - low) * (static_cast<double>(key_.bits(position_++) >> 11) * 0x1p-53);
}

int64_t RandomStream::integer(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(key_.bits(position_++) % static_cast<uint64_t>(high - low + 1));
}

void seed_layers(LayerRandomness randomness) {
  of_layers = randomness;
  layer_draws = 0;
}

LayerRandomness next_layer_randomness() {
  Observer::notify(&Observer::on_host_work, "takes its random key on the host");
  return {of_layers.key.derive(layer_draws++), of_layers.first_sample};
}

}  // namespace dyseg

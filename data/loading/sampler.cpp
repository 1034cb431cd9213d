#include <algorithm>
#include <numeric>

#include <dyseg/data/loading/sampler.h>
#include <dyseg/framework/ranks/ranks.h>

namespace dyseg {
namespace {

/// Each is drawn in proportion to its step of the running totals.
int64_t weighted_draw(const std::vector<double>& sums, RandomStream& random) {
  return std::min(std::ranges::upper_bound(sums, random.uniform(0, sums.back())) - sums.begin(), std::ssize(sums) - 1);
}

}  // namespace

void SamplingFacts::add_spot(uint32_t id, const Draw& spot) {
  constexpr int64_t kMostSpots = 4096;
  Class& own = classes[id];
  const auto place = static_cast<int64_t>(RandomKey(id).bits(own.spots_seen) % (own.spots_seen + 1));
  if (++own.spots_seen <= kMostSpots) return own.spots.push_back(spot);
  if (place < kMostSpots) own.spots[place] = spot;
}

Sampler::Sampler(const Dataset& dataset, SamplingFacts facts, int64_t batch_size, RandomKey key)
    : facts_(std::move(facts)),
      files_(dataset.size()),
      batch_size_(batch_size),
      per_epoch_(batch_size < 1 ? 0 : files_ / batch_size),
      rare_share_(dataset.facts().rare_class_share),
      key_(key) {
  for (const Size2 size : facts_.sizes)
    area_sums_.push_back((area_sums_.empty() ? 0 : area_sums_.back()) + static_cast<double>(size.area()));
  if (!area_sums_.empty()) {
    const Size2 crop = dataset.transforms().bounds(facts_.sizes[0], dataset.facts().channels).size;
    per_epoch_ = std::max<int64_t>(1, static_cast<int64_t>(area_sums_.back()) / (crop.area() * batch_size));
  }
  if (per_epoch_ == 0) {
    throw DataFault(fault::kTooFew,
                    fmt::format("batch_size is {}{}, but the training set has {} images", batch_size / rank_count(),
                                rank_count() == 1 ? "" : fmt::format(" on each of {} ranks", rank_count()), files_));
  }
  weigh_classes();
}

/// By one over the root of their areas. The commonest needs no help.
void Sampler::weigh_classes() {
  auto& classes = facts_.classes;
  std::erase_if(classes, [](const auto& own) { return own.second.spots.empty(); });
  if (!classes.empty())
    classes.erase(std::ranges::max_element(classes, {}, [](const auto& own) { return own.second.pixels; }));
  for (const auto& [id, own] : classes)
    class_sums_.push_back((class_sums_.empty() ? 0 : class_sums_.back()) +
                          1 / std::sqrt(static_cast<double>(own.pixels)));
}

std::vector<Draw> Sampler::at(int64_t step) const {
  const auto shuffled = [&] {
    std::vector<int64_t> order(files_);
    std::iota(order.begin(), order.end(), 0);
    RandomStream(key_.derive("order").derive(step / per_epoch_)).shuffle(order);
    return order;
  };
  const auto order = area_sums_.empty() ? orders_.get(step / per_epoch_, shuffled) : nullptr;
  std::vector<Draw> draws;
  RandomStream random(key_.derive("draws").derive(step));
  for (int64_t position = 0; position < batch_size_; ++position) {
    if (!class_sums_.empty() && random.chance(rare_share_)) {
      const std::vector<Draw>& spots =
          std::next(facts_.classes.begin(), weighted_draw(class_sums_, random))->second.spots;
      draws.push_back(spots[random.integer(0, std::ssize(spots) - 1)]);
    } else {
      draws.push_back(
          {order ? (*order)[step % per_epoch_ * batch_size_ + position] : weighted_draw(area_sums_, random)});
    }
  }
  return draws;
}

}  // namespace dyseg

#include <dyseg/data/transforms/transform.h>
#include <dyseg/framework/registry.h>

namespace dyseg {

bool adds_background_class(const Value& list) {
  return list.kind() == Value::Kind::List && std::ranges::any_of(list.as_list(), [](const Value& config) {
           return config["type"].kind() == Value::Kind::Scalar && config["type"].as_text() == kAddsBackground;
         });
}

Transforms::Transforms(const Value& list, int64_t ignore_index) : config_(list) {
  Value implied = Value::map();
  implied.set("ignore_index", Value::integer(ignore_index));
  if (ignore_index >= 0 && ignore_index <= UINT16_MAX) implied.set("label_padding_value", Value::integer(ignore_index));
  for (const Value& config : list.as_list()) steps_.push_back(build<Transform>(config, implied));
}

void Transforms::require_fit_for_evaluation() const {
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (steps_[i]->training_only()) {
      const Value& config = config_.as_list()[i];
      config.fail("{} is random, so results would not repeat or match the image. Use it for training only.",
                  config["type"].as_text());
    }
  }
}

void Transforms::require_only_recoloring() const {
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (steps_[i]->recolors()) continue;
    const Value& config = config_.as_list()[i];
    config.fail(
        "{} does not belong here. Use transforms that leave pixels in place: RandomDistort, RandomBlur or RandomNoise.",
        config["type"].as_text());
  }
}

void Transforms::require_late_normalization(int64_t channels) const {
  for (size_t i = 0; i + 1 < steps_.size(); ++i) {
    if (steps_[i]->as_normalization(channels))
      config_.as_list()[i].fail("the strong view is made before normalizing. Move Normalize to the end.");
  }
}

Value Transforms::evaluation_part() const {
  Value list = Value::list();
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (!steps_[i]->training_only()) list.children().push_back(config_.as_list()[i]);
  }
  return list;
}

void Transforms::apply_first(size_t count, Sample& sample, RandomKey key, Recoloring recoloring) const {
  using enum Transform::Reads;
  for (auto step = steps_.begin(); step != steps_.begin() + static_cast<int64_t>(count); ++step) {
    const auto reader = std::find_if(step, steps_.end(), [](const auto& later) { return later->reads() != Nothing; });
    if (sample.pending_size && !(*step)->crops()) sample.settle();
    sample.fractions_matter = sample.deep || reader == steps_.end() || (*reader)->reads() == Fractions;
    RandomStream random(key.derive(step - steps_.begin()));
    if (recoloring == Recoloring::Applied || !(*step)->recolors()) (*step)->apply(sample, random);
  }
  if (sample.pending_size) sample.settle();
}

void Transforms::apply(Sample& sample, RandomKey key) const {
  apply_first(steps_.size(), sample, key, Recoloring::Applied);
}

void Transforms::apply_before_normalization(Sample& sample, RandomKey key, Recoloring recoloring) const {
  apply_first(steps_.size() - (final_normalization(sample.image.channels()) ? 1 : 0), sample, key, recoloring);
}

std::optional<Normalization> Transforms::final_normalization(int64_t channels) const {
  return steps_.empty() ? std::nullopt : steps_.back()->as_normalization(channels);
}

std::optional<Field> Transforms::apply_lazily(Field image, std::vector<SizeChange>& changes) const {
  for (const auto& step : steps_) {
    const auto next = step->apply_lazily(image, changes);
    if (!next) return std::nullopt;
    image = *next;
  }
  return image;
}

std::optional<Size2> Transforms::source_window(Size2 image) const {
  const auto shrunk = steps_.empty() ? std::nullopt : steps_[0]->smallest_size(image);
  const size_t crop = shrunk ? 1 : 0;
  if (crop >= steps_.size() || !steps_[crop]->crops()) return std::nullopt;
  const Size2 scaled = shrunk.value_or(image);
  const Size2 window = steps_[crop]->largest_size(scaled);
  const auto side = [](int64_t part, int64_t whole, int64_t stored) {
    return std::min(stored, (part + 1) * stored / whole + 3);
  };
  return Size2(side(window.height, scaled.height, image.height), side(window.width, scaled.width, image.width));
}

Transforms::Bounds Transforms::bounds(Size2 image, int64_t channels, int64_t label_channels) const {
  Bounds bounds{image, 0};
  for (size_t i = 0; i < steps_.size(); ++i) {
    bounds.size = steps_[i]->largest_size(bounds.size);
    const bool put_off = steps_[i]->puts_off_resizing() && i + 1 < steps_.size() && steps_[i + 1]->crops();
    const size_t before_and_after =
        2 * bounds.size.area() * (channels * sizeof(float) + label_channels * sizeof(uint16_t));
    if (!put_off) bounds.bytes = std::max(bounds.bytes, before_and_after);
    if (i + 1 == steps_.size() && final_normalization(channels)) break;
    bounds.sample_bytes = steps_[i]->reads() == Transform::Reads::WholeNumbers ? 1 : sizeof(float);
  }
  return bounds;
}

}  // namespace dyseg

// A step's memory is measured, not estimated: the job's own step runs twice on the meta device, with the paths and
// workspaces of the real one, and the allocator's peak is the need. The second run has the optimiser's state too.
//
// If that does not fit, backward computes some ops again instead of keeping their results, the cheapest first. Need
// does not always fall as more are chosen, so the planner tries eighths of them, and then bisects within the first
// eighth that fits. If none does, it bisects for the largest batch and crop that would, and names those.
#include <dyseg/engine/train/train_plan.h>
#include <dyseg/engine/train/train_step.h>
#include <dyseg/framework/graph/bf16_weights.h>
#include <dyseg/framework/graph/op_scopes.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

/// The least number from `low` to `high` for which `holds` is true, given that it is for `high`.
int64_t least_that(int64_t low, int64_t high, const std::function<bool(int64_t)>& holds) {
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (holds(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return high;
}

/// What planning takes from a data set.
struct Source {
  DatasetFacts facts;
  Transforms transforms;
  Survey survey;
};

class TrainPlanner {
 public:
  /// `source_of` gets a data set's key in the config.
  TrainPlanner(const Config& config, const ModelCard& card, const std::function<Source(const std::string&)>& source_of,
               Device device, int workers)
      : config_(config),
        card_(card),
        labeled_(source_of(kTrainSet)),
        device_(device),
        workers_(workers),
        batch_(config.images_per_step() / config.accumulated_batches()) {
    const Model on_meta(card_, Device::meta());
    TrainStep step = step_of(on_meta);
    step.log_remarks();
    for (const Stream& stream : step.streams()) feeds_.push_back(feed_of(stream, source_of(stream.dataset_key())));
    crop_ = feeds_[0].crop;
  }

  TrainPlan best() {
    TrainPlan plan = dry_run(batch_, crop_, 0, &costs_);
    std::ranges::sort(costs_);
    const int64_t recomputed = fits(plan) ? 0 : least_to_recompute();
    if (recomputed > 0) plan = dry_run(batch_, crop_, recomputed);
    log_info("Planned peak memory of training: {}.{}", MemoryOutlook(device_, plan.need).describe(),
             recomputed == 0
                 ? ""
                 : fmt::format(" To fit, backward computes {} of {} ops again.", recomputed, costs_.size()));
    return plan;
  }

 private:
  /// The most that a stream's samples take.
  struct Feed {
    Size2 crop;
    size_t loading_bytes, pixel_bytes;
  };

  int64_t channels() const { return labeled_.facts.channels; }

  TrainStep step_of(const Model& model) const {
    return {config_, model, labeled_.facts, labeled_.transforms, labeled_.survey.class_weights()};
  }

  Feed feed_of(const Stream& stream, const Source& set) const {
    if (stream.source == Stream::Source::Unlabeled)
      require_fit_for_stream(stream, set.transforms, labeled_.transforms, channels());
    const int64_t planes = set.facts.coding.layout->channels();
    Feed feed{0, 0, 0};
    for (const auto& [size, count] : set.survey.sizes) {
      const auto bounds = set.transforms.bounds(size, channels(), planes);
      if (bounds.size.area() > feed.crop.area()) feed.crop = bounds.size;
      feed.loading_bytes = std::max(feed.loading_bytes, set.survey.largest_read_bytes + bounds.bytes);
      const size_t sample_bytes = set.survey.scale_use.samples > 0 ? sizeof(float) : bounds.sample_bytes;
      feed.pixel_bytes = channels() * sample_bytes * (stream.strong ? 2 : 1) + planes * sizeof(int32_t);
    }
    return feed;
  }

  bool fits(const TrainPlan& plan) const { return MemoryOutlook(device_, plan.need).fits(); }

  Recompute::Choice cheapest(int64_t count) const {
    if (count == 0) return {};
    return {costs_[count - 1], count - (std::ranges::lower_bound(costs_, costs_[count - 1]) - costs_.begin())};
  }

  TrainPlan dry_run(int64_t batch_size, Size2 crop, int64_t recomputed, std::vector<int64_t>* costs = nullptr) const {
    const int64_t batch = batch_size * config_.accumulated_batches();
    TrainPlan plan{cheapest(recomputed), {}, {}, 0};
    size_t largest_tensor = 0;
    size_t copies = 0;
    const auto crop_of = [&](const Feed& feed) { return crop == crop_ ? feed.crop : crop; };
    plan.need.tensors = dry_run_peak(device_, [&] {
      const Model on_meta(card_, Device::meta());
      TrainStep step = step_of(on_meta);
      step.recompute(plan.recomputed);
      const auto run_last_step = [&] {  // By then every loss term has started, and frozen parts have thawed.
        std::vector<Batch> batches;
        for (const Feed& feed : feeds_) {
          const auto [height, width] = crop_of(feed);
          const Tensor images = empty({batch, channels(), height, width}, Device::meta(), DType::UInt8);
          const Shape labels = labeled_.facts.coding.layout->batch_shape(batch, {height, width});
          batches.push_back({images, empty(labels, Device::meta(), DType::Int32), images});
        }
        step.run(batches, config_.count("iters") - 1, RandomKey(0));
      };
      run_last_step();
      run_last_step();  // Now the optimiser's state is there too.
      if (costs != nullptr) *costs = step.op_costs();
      const NamedTensors averaged =
          step.method().average() == nullptr ? NamedTensors() : step.method().average()->network->state();
      for (const NamedTensors& tensors :
           {on_meta.network->state(), step.state(), averaged, step.method().fixed_tensors()}) {
        for (const auto& [name, tensor] : tensors) {
          plan.between_steps.tensors += tensor.bytes();
          copies += bf16_copy_bytes(tensor);
          largest_tensor = std::max(largest_tensor, tensor.bytes());
        }
      }
    });
    size_t batch_bytes = 0;
    size_t loading_bytes = 0;
    for (const Feed& feed : feeds_) {
      batch_bytes += batch * crop_of(feed).area() * feed.pixel_bytes;
      loading_bytes = std::max(loading_bytes, feed.loading_bytes + batch * crop_of(feed).area() * feed.pixel_bytes);
    }
    plan.reserved_bytes = std::max(workers_, 1) * loading_bytes;
    plan.need.host = plan.between_steps.host = plan.reserved_bytes + (workers_ + 2) * batch_bytes;
    // Weight files pass through the host: a whole one on the way in, and a tensor at a time on the way out.
    if (device_ != Device::cpu()) plan.need.host += plan.between_steps.tensors + largest_tensor;
    plan.between_steps.tensors += copies;
    return plan;
  }

  int64_t least_to_recompute() const {
    const int64_t all = std::ssize(costs_);
    // Recomputing more does not always take less: what is remade in a row is held together.
    int64_t leanest = 0;
    MemoryNeed least = dry_run(batch_, crop_, 0).need;
    for (int64_t eighths = 1; eighths <= 8; ++eighths) {
      const int64_t count = all * eighths / 8;
      const TrainPlan plan = dry_run(batch_, crop_, count);
      if (fits(plan))
        return least_that(all * (eighths - 1) / 8, count, [&](int64_t n) { return fits(dry_run(batch_, crop_, n)); });
      if (plan.need.tensors >= least.tensors) continue;
      least = plan.need;
      leanest = count;
    }
    refuse(MemoryOutlook(device_, least), leanest);
  }

  [[noreturn]] void refuse(const MemoryOutlook& outlook, int64_t recomputed) const {
    std::string choices = outlook.least_limits();
    const auto fits_with = [&](int64_t batch, Size2 crop) {
      try {
        return fits(dry_run(batch, crop, recomputed));
      } catch (const Error&) {
        return false;  // The crop is too small for the model.
      }
    };
    if (fits_with(1, crop_)) {
      choices += fmt::format(", or --batch_size {}",
                             least_that(2, batch_, [&](int64_t batch) { return !fits_with(batch, crop_); }) - 1);
    }
    const auto crop_of = [&](int64_t percent) {
      return Size2(std::max<int64_t>(crop_.height * percent / 800 * 8, 8),
                   std::max<int64_t>(crop_.width * percent / 800 * 8, 8));
    };
    if (fits_with(batch_, crop_of(10))) {
      const Size2 crop =
          crop_of(least_that(11, 100, [&](int64_t percent) { return !fits_with(batch_, crop_of(percent)); }) - 1);
      choices += fmt::format(", or a crop_size of [{}, {}]", crop.width, crop.height);
    }
    throw InputError("training at batch size {} on {} x {} pixels would take {}, even with recomputation. Use {}.",
                     batch_, crop_.width, crop_.height, outlook.describe(), choices);
  }

  const Config& config_;
  const ModelCard& card_;
  Source labeled_;
  Device device_;
  int workers_;
  int64_t batch_;
  Size2 crop_;  // Of the labelled images.
  std::vector<Feed> feeds_;
  std::vector<int64_t> costs_;  // Of the ops that can run again, the cheapest first.
};

}  // namespace

TrainPlan plan_training(const Config& config, const ModelCard& card, const DataCheck& data, Device device,
                        int workers) {
  count_heap_growth();
  const auto source_of = [&](const std::string& key) {
    const CheckedSet& set = data[key];
    return Source{set.dataset->facts(),
                  set.dataset->transforms(),
                  {.class_pixels = set.survey.class_pixels,
                   .scale_use = set.survey.scale_use,
                   .sizes = set.survey.sizes,
                   .largest_read_bytes = set.survey.largest_read_bytes}};
  };
  return TrainPlanner(config, card, source_of, device, workers).best();
}

TrainPlan plan_training_without_data(const Config& config, const ModelCard& card, Device device, int workers) {
  constexpr Size2 kAssumed(512);
  log_info("The data is not read, so the plan takes its images to be {} x {} before the transforms.", kAssumed.width,
           kAssumed.height);
  count_heap_growth();
  const auto source_of = [&](const std::string& key) {
    const Value& train = config.require(kTrainSet);
    const Value given = key == kTrainSet ? train : unlabeled_dataset_config(config["semi_supervised"][key], train);
    const DatasetFacts facts = DatasetFacts::of(given);
    const size_t bytes = kAssumed.area() * (facts.channels * (facts.range.empty() ? 1 : 2 * sizeof(float)) +
                                            3 * facts.coding.layout->channels());
    return Source{facts,
                  Transforms(given["transforms"], facts.ignore_index),
                  {.class_pixels = std::vector<int64_t>(facts.num_classes, 1),
                   .sizes = {{kAssumed, 1}},
                   .largest_read_bytes = bytes}};
  };
  return TrainPlanner(config, card, source_of, device, workers).best();
}

}  // namespace dyseg

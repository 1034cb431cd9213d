// Finds the largest tile that fits, by bisection. A tile's need is the peak of a dry run of the middle one, whose halo
// is largest. Before that, the coarse logits and the planes kept between passes get a place: memory if they take only a
// share of what the least tiles leave, else a disk. If the halos would triple the work, shorter passes are tried too.
#include <dyseg/data/planes/spool.h>
#include <dyseg/engine/infer/image_budget.h>

namespace dyseg {
namespace {

constexpr int64_t kLeastSide = 128;  // Smaller tiles would be nearly all halo.
constexpr int64_t kLongestSide = 4096;
constexpr int64_t kSideStep = 8;
// Of the memory that the least tiles leave, these take at most one part in so many. The rest goes to larger tiles.
constexpr size_t kLogitsShare = 8, kFeaturesShare = 4, kRowsShare = 4;
constexpr size_t kRowsShareForHeight = kRowsShare + 1;  // So that the rows still fit beside a larger tile.

class PlanesOnMeta : public TileStore {
 public:
  PlanesOnMeta(const Trace& trace, const Field& image) : trace_(trace), image_(image) {}

  Tensor read(int value, const Box& box) override {
    if (value == Trace::kInput) return image_.read(box);
    Tensor values =
        empty(trace_.shapes[value].with(2, box.height).with(3, box.width), Device::meta(), trace_.dtypes[value]);
    write(value, box, values);
    return values;
  }
  void write(int /*value*/, const Box& /*box*/, const Tensor& values) override {
    largest_bytes = std::max(largest_bytes, values.bytes());
  }

  size_t largest_bytes = 0;

 private:
  const Trace& trace_;
  const Field& image_;
};

/// Where the halo is largest.
TilePlace middle_tile(const Tiles& tiles, Size2 image) {
  const Size2 count = tiles.count_in(image);
  return {{(count.height - 1) / 2, (count.width - 1) / 2}, count, 1};
}

class TilePlanner {
 public:
  TilePlanner(const ImageBudget& budget, std::optional<int64_t> most_halo) : budget_(budget), most_halo_(most_halo) {
    for (const Field& view : budget.views)
      passes_.emplace_back(TracedPass(budget.model, image_shape(budget.model, view.size), true), most_halo);
  }

  /// The work of all tiles, over that of the whole image.
  double overhead_of(const ImagePlan& plan) const {
    const bool keeps = plan.tiles.features.kind != Stash::Kind::Nowhere;
    return passes_.back().effort(middle_tile(plan.tiles, budget_.views.back().size), keeps) /
           passes_.back().effort({0, 1}, true);
  }

  std::string obstacle() const {
    const auto found = std::ranges::find_if(passes_, [](const TilePasses& own) { return !own.obstacle().empty(); });
    return found == passes_.end() ? "" : found->obstacle();
  }

  ImagePlan best(const ImagePlan& whole) const {
    ImagePlan plan = budget_.base;
    plan.method = ImagePlan::Method::Tiles;
    plan.tiles.most_halo = most_halo_;
    plan.tiles.features.kind = most_halo_ ? Stash::Kind::Disk : Stash::Kind::Nowhere;
    const size_t spare = budget_.outlook(with_tile(plan, kLeastSide)).spare().host;
    const TilePasses& largest = passes_.back();
    const size_t logits_bytes = budget_.view_count() * largest.trace().shapes[largest.output()].count() * sizeof(float);
    plan.tiles.logits = stash(plan, logits_bytes, spare / kLogitsShare, Stash::Kind::Memory);
    const ImagePlan keeping_nothing = plan;
    plan.tiles.features = stash(plan, kept_bytes(), spare / kFeaturesShare, Stash::Kind::Nowhere);
    ImagePlan best = budget_.require_fit(with_tile(most_halo_ ? plan : keeping_nothing, kLeastSide), &whole);

    const int64_t tallest = tallest_tile(plan, spare);
    for (int64_t low = kLeastSide / kSideStep, high = kLongestSide / kSideStep; low <= high;) {
      const int64_t steps = (low + high) / 2;
      const Size2 size(std::min(steps * kSideStep, tallest), steps * kSideStep);
      const int64_t rows = budget_.source_rows(source_of(plan, size).height);
      const ImagePlan tried = with_tile(budget_.with_rows(plan, rows, kRowsShare), size);
      if (budget_.fits(tried)) {
        best = tried;
        low = steps + 1;
      } else {
        high = steps - 1;
      }
    }
    const Size2 view = budget_.views.back().size;
    const Size2 count = best.tiles.count_in(view);
    best.windows.size = TilePlace{{count.height - 1, count.width - 1}, count}.share_of(view).size();
    return best;
  }

 private:
  /// The most that is kept at a time.
  size_t kept_bytes() const {
    const TilePasses& passes = passes_.back();
    std::vector<size_t> by_pass(passes.count());
    for (const auto& [value, kept] : passes.kept()) {
      for (int pass = kept.first_pass; pass <= kept.last_pass; ++pass) by_pass[pass] += passes.bytes_of(value);
    }
    return std::ranges::max(by_pass);
  }

  /// The most of a view that a tile reads.
  Size2 source_of(const ImagePlan& plan, Size2 size) const {
    Size2 most;
    for (size_t i = 0; i < passes_.size(); ++i) {
      for (int pass = 0; pass < passes_[i].count(); ++pass) {
        const Box read = passes_[i].needs(pass, middle_tile({size}, budget_.views[i].size),
                                          plan.tiles.features.kind != Stash::Kind::Nowhere)[Trace::kInput];
        most = {std::max(most.height, read.height), std::max(most.width, read.width)};
      }
    }
    return most;
  }

  /// Tiles are no taller than the window on the file, unless that is so low that spooling the file is better.
  int64_t tallest_tile(const ImagePlan& plan, size_t spare) const {
    const int64_t halos = std::max<int64_t>(source_of(plan, kLeastSide).height - kLeastSide, kSideStep);
    const auto window_rows = static_cast<int64_t>(spare / kRowsShareForHeight / budget_.row_bytes);
    const int64_t usable_rows = window_rows - ImageBudget::kRowsForResizing - ImageBudget::kRowsForDecoder;
    const int64_t fitting = usable_rows * budget_.views[0].size.height / budget_.image.size.height - halos;
    return window_rows < budget_.image.size.height && fitting >= halos ? fitting : kLongestSide;
  }

  ImagePlan with_tile(ImagePlan plan, Size2 size) const {
    plan.tiles.size = size;
    size_t staged_bytes = 0;
    for (size_t i = 0; i < passes_.size(); ++i) {
      const TilePasses& passes = passes_[i];
      PlanesOnMeta planes(passes.trace(), budget_.views[i]);
      const auto run_middle_tile = [&] {
        Tensors whole = passes.trace().constants_on(Device::meta());
        for (int pass = 0; pass < passes.count(); ++pass) {
          passes.prepare(pass, whole);
          passes.run(pass, middle_tile(plan.tiles, budget_.views[i].size),
                     plan.tiles.features.kind != Stash::Kind::Nowhere, whole, planes);
        }
      };
      plan.need.tensors = std::max(plan.need.tensors, dry_run_peak(budget_.model.device, run_middle_tile));
      staged_bytes = std::max(staged_bytes, planes.largest_bytes);
    }
    budget_.stage_for_gpu(plan, source_of(plan, size).area(), staged_bytes);
    return plan;
  }

  /// In memory if that takes at most `room`, else on a disk, else `otherwise`.
  Stash stash(ImagePlan& plan, size_t bytes, size_t room, Stash::Kind otherwise) const {
    const auto folder =
        bytes <= room ? std::nullopt : find_spill_folder(budget_.options.spill_dir, plan.spilt_bytes + bytes);
    const Stash::Kind kind = bytes <= room ? Stash::Kind::Memory : folder ? Stash::Kind::Disk : otherwise;
    if (kind == Stash::Kind::Memory) plan.need.host += bytes;
    if (kind == Stash::Kind::Disk) plan.spilt_bytes += bytes;
    return {kind, folder.value_or("")};
  }

  const ImageBudget& budget_;
  std::optional<int64_t> most_halo_;
  std::vector<TilePasses> passes_;  // For each view.
};

}  // namespace

ImagePlan plan_tiles(const ImageBudget& budget, const ImagePlan& whole) {
  // Short passes keep more on the disk, which pays only if they save much.
  constexpr int64_t kShortHalo = 384;
  constexpr double kBearableOverhead = 3, kLeastSaving = 1.5;
  const TilePlanner planner(budget, std::nullopt);
  ImagePlan refused;
  refused.obstacle = planner.obstacle();
  if (!refused.obstacle.empty()) return refused;
  const auto in_short_passes = [&](double most_overhead) -> std::optional<ImagePlan> {
    const TilePlanner other(budget, kShortHalo);
    try {
      ImagePlan plan = other.best(whole);
      return other.overhead_of(plan) < most_overhead ? std::optional(std::move(plan)) : std::nullopt;
    } catch (const InputError&) {
      return std::nullopt;
    }
  };
  try {
    const ImagePlan plan = planner.best(whole);
    const double overhead = planner.overhead_of(plan);
    return overhead <= kBearableOverhead ? plan : in_short_passes(overhead / kLeastSaving).value_or(plan);
  } catch (const InputError&) {
    if (const auto plan = in_short_passes(kBearableOverhead)) return *plan;
    throw;
  }
}

}  // namespace dyseg

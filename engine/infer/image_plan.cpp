#include <cmath>

#include <dyseg/data/planes/spool.h>
#include <dyseg/engine/infer/image_plan.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

using Method = ImagePlan::Method;

constexpr size_t kMiB = size_t{1} << 20;
constexpr Size2 kUnbounded(INT32_MAX);

/// Where a box's halo is largest.
Box in_the_middle(Size2 size, Size2 whole) {
  return Box{(whole.height - size.height) / 2, (whole.width - size.width) / 2, size.height, size.width} &
         Box::of(whole);
}

}  // namespace

/// One image's plan while it grows: first what it cannot do without, then what saves time.
class ImagePlanner::Draft {
 public:
  Draft(ImagePlanner& planner, const ImageFacts& image, MemoryNeed held, size_t most_tensor_bytes)
      : planner_(planner),
        network_(*planner.twin_.network),
        image_(image),
        held_(held),
        most_tensor_bytes_(most_tensor_bytes),
        flips_(flips_of(planner.options_).size()),
        row_bytes_(image.size.width * CV_ELEM_SIZE(image.type)) {
    const auto shapes_of = [channels = CV_MAT_CN(image.type)](Size2 size) {
      return Field{
          size, [=](const Box& box) {
            return cast(empty({1, channels, box.height, box.width}, Device::meta(), DType::UInt8), DType::Float32);
          }};
    };
    std::vector<SizeChange> changes;
    const auto lazy = planner.transforms_.apply_lazily(shapes_of(image.size), changes);
    const auto bounds = planner.transforms_.bounds(image.size, CV_MAT_CN(image.type));
    views_ = scaled_views(lazy.value_or(shapes_of(bounds.size)), planner.options_);
    std::sort(views_.begin(), views_.end(),
              [](const Field& a, const Field& b) { return a.size.area() < b.size.area(); });
    base_.window_bytes = lazy ? row_bytes_ : 0;
    reserve(base_, image.decoder_bytes + (lazy ? 2 * row_bytes_ : row_bytes_ * image.size.height + bounds.bytes));
    plan_output();
  }

  ImagePlan best() const {
    const InferenceOptions& options = planner_.options_;
    if (options.is_slide) return with_caches(require_fit(windowed(Method::Sliding, options.crop_size, options.stride)));
    ImagePlan whole = with_rows(windowed(Method::Whole, kUnbounded, kUnbounded), image_.size.height, 0);
    if (fits(whole)) return with_labels_at_once(whole);
    if (const auto tiling = network_.tiling()) return tiled(*tiling, whole);
    ImagePlan plan;
    for (const int64_t side : {2048, 1024, 512, 256}) {
      plan = windowed(Method::SlidingInstead, side, side * 2 / 3);
      if (fits(plan)) break;
    }
    return with_caches(require_fit(plan, &whole));
  }

 private:
  MemoryOutlook outlook(const ImagePlan& plan) const {
    return {planner_.device_, {held_.tensors + plan.need.tensors, held_.host + plan.need.host}};
  }

  bool fits(const ImagePlan& plan) const { return plan.need.tensors <= most_tensor_bytes_ && outlook(plan).fits(); }

  ImagePlan require_fit(const ImagePlan& plan, const ImagePlan* other = nullptr) const {
    if (fits(plan)) return plan;
    const ImagePlan& least = other != nullptr && outlook(*other).peak() < outlook(plan).peak() ? *other : plan;
    const char* cause = "";
    if (plan.method == Method::Sliding) cause = ", or a smaller --crop_size";
    if (base_.window_bytes == 0) cause = ", as a transform needs the whole image. Linear resizing does not";
    if (image_.decoder_bytes > static_cast<size_t>(image_.size.area()) && image_.decoder_bytes > 16 * kMiB) {
      cause =
          ", as the file cannot be read in bands. A tiled TIFF can, and so can an upright baseline JPEG or plain PNG";
    }
    throw InputError("its {} x {} pixels would take {}. It needs at least {}{}.", image_.size.width, image_.size.height,
                     outlook(least).describe(), outlook(least).least_limits(), cause);
  }

  static void reserve(ImagePlan& plan, size_t bytes) {
    plan.reserved_bytes += bytes;
    plan.need.host += bytes;
  }

  /// What goes to or from a GPU passes through the host.
  void stage_for_gpu(ImagePlan& plan, int64_t pixels, size_t feature_bytes) const {
    if (planner_.device_ == Device::cpu()) return;
    plan.need.host += std::min(pixels, image_.size.area()) * CV_ELEM_SIZE(image_.type) + feature_bytes;
  }

  void plan_output() {
    constexpr int64_t kBandPixels = 1 << 18;
    constexpr int64_t kBoxBytes = 8 * kMiB;
    // A box is summed, and resized from a view that may be larger.
    const int64_t copies = 2 + 4 * std::clamp<int64_t>(views_.back().size.area() / image_.size.area(), 1, 5);
    const int64_t pixel_bytes = copies * network_.num_classes() * int64_t{sizeof(float)};
    const int64_t rows =
        std::clamp<int64_t>(kBandPixels / image_.size.width, 1, std::min<int64_t>(image_.size.height, 256));
    base_.box = {rows, std::clamp<int64_t>(kBoxBytes / pixel_bytes / rows, 1, image_.size.width)};
    base_.need.tensors = base_.box.area() * pixel_bytes;
    // A band of labels, class ids, pixels and their overlay.
    constexpr int64_t kRowsInCodecs = 2;
    reserve(base_, (rows + kRowsInCodecs) * (2 * row_bytes_ + 12 * image_.size.width));
  }

  /// Rows of the file that lie behind `rows` of the smallest view.
  int64_t source_rows(int64_t rows) const {
    return std::min(image_.size.height, rows * image_.size.height / views_[0].size.height + 32);
  }

  /// Lets the window on the file hold `rows`, as far as 1 / `share` of the spare memory goes. With no share, it must.
  ImagePlan with_rows(ImagePlan plan, int64_t rows, size_t share) const {
    if (plan.window_bytes == 0) return plan;
    const size_t bytes =
        std::min((rows + 16) * row_bytes_, share == 0 ? 256 * kMiB : outlook(plan).spare().host / share);
    plan.window_bytes += bytes;
    reserve(plan, bytes);
    return plan;
  }

  Cost window_cost(Size2 window) const {
    return *planner_.window_costs_.get({image_.size, window}, [&] {
      Cost cost{};
      for (const Field& view : views_) {
        Logits logits;
        const auto run = [&] { logits = network_(view.read(in_the_middle(window, view.size))).front(); };
        cost.peak_bytes = std::max(cost.peak_bytes, dry_run_peak(planner_.device_, run));
        cost.coarse_bytes = logits.coarse.bytes();
        cost.labels_bytes =
            cost.coarse_bytes + logits.image.bytes() + dry_run_peak(planner_.device_, [&] { argmax(logits); });
      }
      return cost;
    });
  }

  ImagePlan with_labels_at_once(const ImagePlan& whole) const {
    if (view_count() > 1 || views_[0].size != image_.size) return whole;
    ImagePlan plan = whole;
    plan.labels_at_once = true;
    plan.need.tensors = std::max(plan.need.tensors, window_cost(kUnbounded).labels_bytes);
    return fits(plan) ? plan : whole;
  }

  size_t view_count() const { return views_.size() * flips_; }

  ImagePlan windowed(Method method, Size2 window, Size2 stride) const {
    ImagePlan plan = base_;
    plan.method = method;
    plan.windows = {window, stride, 1};
    const Cost cost = window_cost(window);
    // While a window runs, only the sums of a box are held. The rest of the output's work comes afterwards.
    plan.need.tensors =
        std::max(cost.peak_bytes + plan.need.tensors / 3, plan.need.tensors) + view_count() * cost.coarse_bytes;
    stage_for_gpu(plan, in_the_middle(window, views_.back().size).size().area() * 5, 0);
    return plan;
  }

  ImagePlan with_caches(ImagePlan plan) const {
    const auto [window, stride, kept] = plan.windows;
    const Size2 view = views_.back().size;
    const int64_t band = plan.box.height * view.height / image_.size.height + 2;
    const size_t rows = std::min<size_t>((window.height + band) / stride.height + 2,
                                         window_starts(view.height, window.height, stride.height).size());
    const size_t wanted = rows * window_starts(view.width, window.width, stride.width).size();
    const size_t each = view_count() * window_cost(window).coarse_bytes;
    const size_t spare = std::min(outlook(plan).spare().tensors, most_tensor_bytes_ - plan.need.tensors);
    plan.windows.kept += std::min(wanted - 1, spare * 3 / 4 / each);
    plan.need.tensors += (plan.windows.kept - 1) * each;
    return with_rows(plan, source_rows(2 * window.height + band), 2);
  }

  /// Of one tile through the trunk and the head. Its coarse bytes are those of one cell's features.
  Cost tile_cost(const Tiling& tiling, Size2 cells) const {
    Cost cost{};
    for (const Field& view : views_) {
      const Field features = trunk_features(tiling, view);
      const auto run = [&] {
        const int64_t channels = features.read(Box::of(1)).size(1);
        cost.coarse_bytes = channels * sizeof(float);
        std::vector<Tensor> averages;
        averages.reserve(tiling.bins.size());
        for (const int64_t bins : tiling.bins) averages.push_back(empty({1, channels, bins, bins}, Device::meta()));
        head_logits(tiling, features, in_the_middle(cells, features.size), averages);
      };
      cost.peak_bytes = std::max(cost.peak_bytes, dry_run_peak(planner_.device_, run));
    }
    return cost;
  }

  ImagePlan with_tile(ImagePlan plan, const Tiling& tiling, Size2 cells) const {
    const Cost cost = tile_cost(tiling, cells);
    plan.tiles.cells = cells;
    plan.need.tensors = std::max(plan.need.tensors, cost.peak_bytes);
    stage_for_gpu(plan, Box::of(cells).scaled(trunk_stride(tiling)).grown(trunk_halo(tiling)).size().area(),
                  (cells.height + 2) * (cells.width + 2) * cost.coarse_bytes);
    return plan;
  }

  /// In memory if that takes at most `room`, else on a disk, else `otherwise`.
  Stash stash(ImagePlan& plan, size_t bytes, size_t room, Stash::Kind otherwise) const {
    const auto folder =
        bytes <= room ? std::nullopt : find_spill_folder(planner_.options_.spill_dir, plan.spilt_bytes + bytes);
    const Stash::Kind kind = bytes <= room ? Stash::Kind::Memory : folder ? Stash::Kind::Disk : otherwise;
    if (kind == Stash::Kind::Memory) plan.need.host += bytes;
    if (kind == Stash::Kind::Disk) plan.spilt_bytes += bytes;
    return {kind, folder.value_or("")};
  }

  ImagePlan tiled(const Tiling& tiling, const ImagePlan& whole) const {
    constexpr int64_t kLeastSide = 128;  // Smaller tiles would be nearly all halo.
    constexpr int64_t kLongestSide = 4096;
    const int64_t stride = trunk_stride(tiling);
    const int64_t halo = trunk_halo(tiling);
    const int64_t least = std::max<int64_t>(kLeastSide / stride, 1);
    const size_t spare = outlook(with_tile(base_, tiling, least)).spare().host;
    const size_t cells = trunk_features(tiling, views_.back()).size.area();

    ImagePlan plan = base_;
    plan.method = Method::Tiles;
    plan.tiles.logits =
        stash(plan, view_count() * cells * network_.num_classes() * sizeof(float), spare / 8, Stash::Kind::Memory);
    ImagePlan best = require_fit(with_tile(plan, tiling, least), &whole);
    plan.tiles.features = stash(plan, cells * tile_cost(tiling, least).coarse_bytes, spare / 4, Stash::Kind::Nowhere);

    // Tiles are no taller than the window on the file, unless that is so low that spooling the file is better.
    const auto window_rows = static_cast<int64_t>(spare / 5 / row_bytes_);
    const int64_t fitting = ((window_rows - 48) * views_[0].size.height / image_.size.height - 2 * halo) / stride;
    const int64_t tallest = window_rows < image_.size.height && fitting * stride >= 2 * halo ? fitting : kLongestSide;
    for (int64_t low = least, high = kLongestSide / stride; low <= high;) {
      const int64_t side = (low + high) / 2;
      const Size2 size(std::min(side, tallest), side);
      const ImagePlan tried = with_tile(with_rows(plan, source_rows(size.height * stride + 2 * halo), 4), tiling, size);
      if (fits(tried)) best = tried;
      fits(tried) ? low = side + 1 : high = side - 1;
    }
    // Tiles are cut evenly, so they are mostly smaller than the largest that fits. Plan for what will run.
    const Size2 plane = trunk_features(tiling, views_.back()).size;
    const Size2 even = tiles_of(Box::of(plane), best.tiles.cells).back().size();
    const ImagePlan exact = with_tile(with_rows(plan, source_rows(even.height * stride + 2 * halo), 4), tiling, even);
    ImagePlan chosen = fits(exact) ? exact : best;
    chosen.windows.size = Box::of(chosen.tiles.cells).scaled(stride).size();
    return chosen;
  }

  ImagePlanner& planner_;
  const SegmentationModel& network_;
  ImageFacts image_;
  MemoryNeed held_;
  size_t most_tensor_bytes_, flips_, row_bytes_;
  std::vector<Field> views_;  // Smallest first.
  ImagePlan base_;
};

ImageFacts::ImageFacts(const ImageReader& reader)
    : size(reader.size()), type(reader.type()), decoder_bytes(reader.raster().working_bytes()) {}

std::string ImagePlan::describe() const {
  const std::string size = fmt::format("{} x {}", windows.size.width, windows.size.height);
  if (method == Method::Whole) return "runs whole";
  if (method == Method::Sliding) return "runs in sliding windows of " + size;
  if (method == Method::SlidingInstead) {
    return fmt::format(
        "is too large to run whole, and the model does not describe its tiling: it runs in sliding windows of {}, "
        "which changes the answer",
        size);
  }
  std::string text = fmt::format("runs in exact tiles of {}", size);
  if (tiles.features.kind == Stash::Kind::Nowhere) text += ", each computed twice for want of disk space";
  if (spilt_bytes > 0)
    text +=
        fmt::format(", with {} in {}", format_bytes(spilt_bytes), std::max(tiles.features.folder, tiles.logits.folder));
  return text;
}

std::vector<Field> scaled_views(const Field& image, const InferenceOptions& options) {
  std::vector<Field> views;
  for (const double scale : options.scales) {
    const auto side = [&](int64_t length) {
      return std::max<int64_t>(1, std::llround(static_cast<double>(length) * scale));
    };
    views.push_back(resized(image, {side(image.size.height), side(image.size.width)}));
  }
  return views;
}

std::vector<std::vector<int>> flips_of(const InferenceOptions& options) {
  std::vector<std::vector<int>> flips{{}};
  if (options.flip_horizontal) flips.push_back({3});
  if (options.flip_vertical) flips.push_back({2});
  if (options.flip_horizontal && options.flip_vertical) flips.push_back({2, 3});
  return flips;
}

ImagePlanner::ImagePlanner(const Model& model, InferenceOptions options)
    : device_(model.device),
      twin_(model.card, Device::meta()),
      options_(std::move(options)),
      transforms_(model.card.transforms) {
  twin_.network->set_training(false);
}

ImagePlan ImagePlanner::plan(const ImageFacts& image, MemoryNeed held, size_t most_tensor_bytes) {
  const NoGrad no_grad;
  return Draft(*this, image, held, most_tensor_bytes).best();
}

}  // namespace dyseg

// An image runs whole if that fits, else in exact tiles, else in sliding windows. Each way's need is measured by a dry
// run of the model's trace on the meta device. A plan starts from the least that it can run with, which must fit or is
// named in the refusal. Spare memory then goes to what saves time: kept windows, rows of the file and larger tiles.
#include <cmath>

#include <dyseg/engine/infer/image_budget.h>
#include <dyseg/engine/infer/image_plan.h>
#include <dyseg/framework/support/text.h>
#include <dyseg/ops/support/internal_ops.h>

namespace dyseg {
namespace {

using Method = ImagePlan::Method;

constexpr Size2 kUnbounded(INT32_MAX);

Box in_the_middle(Size2 size, Size2 whole) {
  return Box{(whole.height - size.height) / 2, (whole.width - size.width) / 2, size.height, size.width} &
         Box::of(whole);
}

/// Plans an image that runs in windows, or whole as one window.
class WindowPlanner {
 public:
  WindowPlanner(const ImageBudget& budget, WindowCosts& costs) : budget_(budget), costs_(costs) {}

  /// The least plan with these windows: it keeps one window's logits, and no rows of the file.
  ImagePlan windowed(Method method, Size2 window, Size2 stride) const {
    constexpr size_t kSumsShare = 3;  // While a window runs, only the sums of a box are held, of the output's work.
    constexpr int64_t kMostSourcePixels = 5;  // For each pixel of a view that is shrunk; see resized().
    ImagePlan plan = budget_.base;
    plan.method = method;
    plan.windows = {window, stride, 1};
    const WindowCost cost = cost_of(window);
    plan.need.tensors = std::max(cost.peak_bytes + plan.need.tensors / kSumsShare, plan.need.tensors) +
                        budget_.view_count() * cost.coarse_bytes;
    budget_.stage_for_gpu(plan, in_the_middle(window, budget_.views.back().size).size().area() * kMostSourcePixels, 0);
    return plan;
  }

  /// Attention's memory grows with the pixels, but its time with their square.
  bool takes_too_long(Size2 window) const {
    constexpr int64_t kMostKeys = 1 << 14;
    return cost_of(window).attended_keys > kMostKeys;
  }

  ImagePlan with_labels_at_once(const ImagePlan& whole) const {
    if (budget_.view_count() > 1 || budget_.views[0].size != budget_.image.size) return whole;
    ImagePlan plan = whole;
    plan.labels_at_once = true;
    plan.need.tensors = std::max(plan.need.tensors, cost_of(kUnbounded).labels_bytes);
    return budget_.fits(plan) ? plan : whole;
  }

  /// Three quarters of the spare memory may keep windows' logits, and half of the rest the file's rows.
  ImagePlan with_caches(ImagePlan plan) const {
    const auto [window, stride, kept] = plan.windows;
    const Size2 view = budget_.views.back().size;
    const int64_t band = plan.box.height * view.height / budget_.image.size.height + 2;
    const size_t rows = std::min<size_t>((window.height + band) / stride.height + 2,
                                         window_starts(view.height, window.height, stride.height).size());
    const size_t wanted = rows * window_starts(view.width, window.width, stride.width).size();
    const size_t each = budget_.view_count() * cost_of(window).coarse_bytes;
    const size_t spare = std::min(budget_.outlook(plan).spare().tensors, budget_.most_tensor_bytes - plan.need.tensors);
    plan.windows.kept += std::min(wanted - 1, spare * 3 / 4 / each);
    plan.need.tensors += (plan.windows.kept - 1) * each;
    return budget_.with_rows(plan, budget_.source_rows(2 * window.height + band), 2);
  }

 private:
  WindowCost cost_of(Size2 window) const {
    return *costs_.get({budget_.image.size, window}, [&] {
      const Model& model = budget_.model;
      WindowCost cost{};
      for (const Field& view : budget_.views) {
        const Box box = in_the_middle(window, view.size);
        const TracedPass pass(model, image_shape(model, box.size()), true);
        for (const Trace::Step& step : pass.trace.steps)
          cost.attended_keys = std::max(cost.attended_keys, attended_keys(step.call));
        Logits logits;
        cost.peak_bytes = std::max(cost.peak_bytes, dry_run_peak(model.device, [&] { logits = pass(view.read(box)); }));
        cost.coarse_bytes = logits.coarse.bytes();
        cost.labels_bytes =
            cost.coarse_bytes + logits.image.bytes() + dry_run_peak(model.device, [&] { argmax(logits); });
      }
      return cost;
    });
  }

  const ImageBudget& budget_;
  WindowCosts& costs_;
};

}  // namespace

void ImagePlan::reserve(size_t bytes) {
  reserved_bytes += bytes;
  need.host += bytes;
}

Shape image_shape(const Model& model, Size2 size) { return {1, model.network->in_channels(), size.height, size.width}; }

Field thick_enough(const Field& view, const Model& model) {
  constexpr int64_t kAlwaysEnough = 64;
  if (std::min(view.size.height, view.size.width) >= kAlwaysEnough) return view;
  const ModuleOnMeta on_meta(*model.network);
  for (const int64_t least : {int64_t{1}, kAlwaysEnough / 4, kAlwaysEnough / 2, kAlwaysEnough}) {
    const Size2 size{std::max(view.size.height, least), std::max(view.size.width, least)};
    try {
      const Size2 corner = (Box::of(size) & Box::of(2 * kAlwaysEnough)).size();
      dry_run_peak(model.device, [&] { (*model.network)(empty(image_shape(model, corner), Device::meta())); });
      return size == view.size ? view : padded(view, size, {0});
    } catch (const Error&) {
      continue;
    }
  }
  return view;  // Its own pass will say what the model wants.
}

ImageFacts::ImageFacts(const ImageReader& reader)
    : size(reader.size()), type(reader.type()), decoder_bytes(reader.working_bytes()) {
  if (reader.may_lack_data()) decoder_bytes *= 2;  // A second reader finds those pixels.
}

std::string ImagePlan::describe() const {
  const std::string size = fmt::format("{} x {}", windows.size.width, windows.size.height);
  if (method == Method::Whole) return "runs whole";
  if (method == Method::Sliding) return "runs in sliding windows of " + size;
  if (method == Method::SlidingInstead) {
    return fmt::format(
        "is too large to run whole, and cannot be tiled exactly, because {}. It runs in sliding windows of {}, which "
        "changes the answer",
        obstacle, size);
  }
  std::string text = fmt::format("runs in exact tiles of {}", size);
  if (tiles.features.kind == Stash::Kind::Nowhere) text += ", each computed anew in every pass for want of disk space";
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
    : model_(model), options_(std::move(options)), transforms_(model.card.transforms) {}

ImagePlan ImagePlanner::plan(const ImageFacts& image, MemoryNeed held, size_t most_tensor_bytes) {
  const NoGrad no_grad;
  const ImageBudget budget(model_, options_, transforms_, image, held, most_tensor_bytes);
  const WindowPlanner windows(budget, window_costs_);
  if (options_.is_slide)
    return windows.with_caches(
        budget.require_fit(windows.windowed(Method::Sliding, options_.crop_size, options_.stride)));
  const ImagePlan whole =
      budget.with_rows(windows.windowed(Method::Whole, kUnbounded, kUnbounded), image.size.height, 0);
  if (budget.fits(whole) && !windows.takes_too_long(kUnbounded)) return windows.with_labels_at_once(whole);
  ImagePlan plan = plan_tiles(budget, whole);
  const std::string obstacle = plan.obstacle;
  if (obstacle.empty()) return plan;
  for (const int64_t side : {2048, 1024, 512, 256}) {
    plan = windows.windowed(Method::SlidingInstead, side, side * 2 / 3);
    if (budget.fits(plan) && !windows.takes_too_long(side)) break;
  }
  plan.obstacle = obstacle;
  return windows.with_caches(budget.require_fit(plan, &whole));
}

}  // namespace dyseg

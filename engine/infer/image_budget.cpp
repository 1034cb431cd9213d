#include <dyseg/engine/infer/image_budget.h>

namespace dyseg {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

void plan_output(ImageBudget& budget) {
  constexpr int64_t kBandPixels = 1 << 18;
  constexpr int64_t kMostRows = 256;
  constexpr int64_t kBoxBytes = 8 * kMiB;
  const Size2 size = budget.image.size;
  // A box is summed, and resized from a view that may be larger.
  const int64_t copies = 2 + 4 * std::clamp<int64_t>(budget.views.back().size.area() / size.area(), 1, 5);
  const int64_t pixel_bytes = copies * budget.model.task->stacked_channels() * int64_t{sizeof(float)};
  const int64_t rows = std::clamp<int64_t>(kBandPixels / size.width, 1, std::min(size.height, kMostRows));
  budget.base.box = {rows, std::clamp<int64_t>(kBoxBytes / pixel_bytes / rows, 1, size.width)};
  budget.base.need.tensors = budget.base.box.area() * pixel_bytes;
  constexpr int64_t kRowsInCodecs = 2;
  constexpr int64_t kResultBytes = 12;  // For each pixel of a band: its label, its class id and its overlay.
  const int64_t planes = budget.model.task->layout().channels();
  budget.base.reserve((rows + kRowsInCodecs) * (2 * budget.row_bytes + planes * kResultBytes * size.width));
}

}  // namespace

ImageBudget::ImageBudget(const Model& of_model, const InferenceOptions& with_options, const Transforms& transforms,
                         const ImageFacts& facts, MemoryNeed already_held, size_t tensor_limit)
    : model(of_model),
      options(with_options),
      image(facts),
      held(already_held),
      most_tensor_bytes(tensor_limit),
      row_bytes(image.size.width * CV_ELEM_SIZE(image.type)) {
  const auto shapes_of = [channels = CV_MAT_CN(image.type)](Size2 size) {
    return Field{
        size, [=](const Box& box) {
          return cast(empty({1, channels, box.height, box.width}, Device::meta(), DType::UInt8), DType::Float32);
        }};
  };
  std::vector<SizeChange> changes;
  const auto lazy = transforms.apply_lazily(shapes_of(image.size), changes);
  const auto bounds = transforms.bounds(image.size, CV_MAT_CN(image.type));
  views = scaled_views(lazy.value_or(shapes_of(bounds.size)), options);
  for (Field& view : views) view = thick_enough(view, model);
  std::ranges::sort(views, {}, [](const Field& view) { return view.size.area(); });
  base.window_bytes = lazy ? row_bytes : 0;
  base.reserve(image.decoder_bytes + (lazy ? 2 * row_bytes : row_bytes * image.size.height + bounds.bytes));
  plan_output(*this);
}

MemoryOutlook ImageBudget::outlook(const ImagePlan& plan) const {
  return {model.device, {held.tensors + plan.need.tensors, held.host + plan.need.host}};
}

ImagePlan ImageBudget::require_fit(const ImagePlan& plan, const ImagePlan* other) const {
  if (fits(plan)) return plan;
  const ImagePlan& least = other != nullptr && outlook(*other).peak() < outlook(plan).peak() ? *other : plan;
  const char* cause = "";
  if (plan.method == ImagePlan::Method::Sliding) cause = ", or a smaller --crop_size";
  if (base.window_bytes == 0) cause = ", as a transform needs the whole image. Linear resizing does not";
  if (image.decoder_bytes > static_cast<size_t>(image.size.area()) && image.decoder_bytes > 16 * kMiB)
    cause = ", as the file cannot be read in bands. A tiled TIFF can, and so can an upright baseline JPEG or plain PNG";
  throw InputError("its {} x {} pixels would take {}. It needs at least {}{}.", image.size.width, image.size.height,
                   outlook(least).describe(), outlook(least).least_limits(), cause);
}

int64_t ImageBudget::source_rows(int64_t rows) const {
  return std::min(image.size.height, rows * image.size.height / views[0].size.height + kRowsForResizing);
}

ImagePlan ImageBudget::with_rows(ImagePlan plan, int64_t rows, size_t share) const {
  constexpr size_t kLargestWindow = 256 * kMiB;
  if (plan.window_bytes == 0) return plan;
  const size_t bytes =
      std::min((rows + kRowsForDecoder) * row_bytes, share == 0 ? kLargestWindow : outlook(plan).spare().host / share);
  plan.window_bytes += bytes;
  plan.reserve(bytes);
  return plan;
}

void ImageBudget::stage_for_gpu(ImagePlan& plan, int64_t pixels, size_t feature_bytes) const {
  if (model.device == Device::cpu()) return;
  plan.need.host += std::min(pixels, image.size.area()) * CV_ELEM_SIZE(image.type) + feature_bytes;
}

}  // namespace dyseg

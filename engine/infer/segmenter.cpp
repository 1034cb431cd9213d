#include <algorithm>

#include <dyseg/engine/infer/segmenter.h>
#include <dyseg/engine/support/progress.h>
#include <dyseg/framework/support/log.h>

namespace dyseg {
namespace {

Field field_of(PixelSource& pixels, Device device) {
  const auto read = [&pixels, device](const Box& box) {
    const DType dtype = CV_MAT_DEPTH(pixels.type()) == CV_8U ? DType::UInt8 : DType::Float32;
    const Tensor stored = empty({1, CV_MAT_CN(pixels.type()), box.height, box.width}, Device::cpu(), dtype);
    pixels.read(box, cv::Mat(to_cv(box.size()), pixels.type(), stored.mutable_raw()));
    return cast(stored.to(device), DType::Float32);
  };
  return {pixels.size(), read};
}

Field mirrored(Field field, const std::vector<int>& axes) {
  for (const int axis : axes) field = flipped(field, axis);
  return field;
}

}  // namespace

Segmenter::Segmenter(const Model& model, const InferenceOptions& options)
    : model_(model), options_(options), transforms_(model.card.transforms), planner_(model, options), forward_(model) {}

ImagePlan Segmenter::plan(const ImageJob& image, MemoryNeed held, size_t most_tensor_bytes) {
  try {
    return planner_.plan(image.facts, held, most_tensor_bytes);
  } catch (const InputError& error) {
    throw InputError("{}: {}", image.path, error.what());
  }
}

void Segmenter::announce(const std::vector<ImageJob>& images, MemoryNeed held) {
  count_heap_growth();
  // An image that is no larger in any way than one already planned needs no plan of its own yet.
  std::vector<const ImageJob*> by_area;
  by_area.reserve(images.size());
  for (const ImageJob& image : images) by_area.push_back(&image);
  std::stable_sort(by_area.begin(), by_area.end(),
                   [](auto* a, auto* b) { return a->facts.size.area() > b->facts.size.area(); });
  std::vector<ImageFacts> planned;
  std::string report;
  size_t peak = 0;
  for (const ImageJob* image : by_area) {
    const ImageFacts& own = image->facts;
    transforms_.bounds(own.size, CV_MAT_CN(own.type));  // Refuses an image that a Padding cannot take.
    const auto covers = [&](const ImageFacts& other) {
      return other.size.height >= own.size.height && other.size.width >= own.size.width &&
             other.decoder_bytes >= own.decoder_bytes;
    };
    if (std::any_of(planned.begin(), planned.end(), covers)) continue;
    planned.push_back(own);
    const ImagePlan chosen = plan(*image, held, SIZE_MAX);
    const MemoryOutlook outlook(model_.device, {held.tensors + chosen.need.tensors, held.host + chosen.need.host});
    if (outlook.peak() <= peak) continue;
    peak = outlook.peak();
    report = fmt::format("{}. {} ({} x {}) {}", outlook.describe(), image->path, own.size.width, own.size.height,
                         chosen.describe());
  }
  if (!report.empty()) log_info("Planned peak memory of inference: {}.", report);
}

// What the forward pass keeps would count against a new plan, although it is the very memory that the plan is for.
ImagePlan Segmenter::first_plan(const ImageJob& image, MemoryNeed held) {
  const ImageFacts& facts = image.facts;
  if (forward_.keeps_memory() && latest_ && latest_->first.size == facts.size && latest_->first.type == facts.type &&
      latest_->first.decoder_bytes >= facts.decoder_bytes) {
    return latest_->second;
  }
  if (forward_.keeps_memory()) forward_.release_caches();
  const ImagePlan chosen = plan(image, held, SIZE_MAX);
  MemoryNeed with_kept{held.tensors + 2 * chosen.need.tensors, held.host + chosen.need.host};
  for (const auto& [name, weight] : model_.network->parameters()) with_kept.tensors += weight.bytes();
  forward_.allow_keeping(MemoryOutlook(model_.device, with_kept).fits());
  latest_.emplace(facts, chosen);
  return chosen;
}

void Segmenter::segment(const ImageJob& image, const std::function<std::unique_ptr<Receiver>()>& make_receiver,
                        MemoryNeed held) {
  DYSEG_CHECK(!model_.network->training(), "segmenting needs the network in evaluation mode");

  for (ImagePlan chosen = first_plan(image, held);;) {
    try {
      if (chosen.method == ImagePlan::Method::SlidingInstead && told_of_windows_.insert(image.path).second)
        log_line(LogLevel::OwnWarning, fmt::format("{} {}.", image.path, chosen.describe()));
      const HostReservation reservation(chosen.reserved_bytes + held.host);
      return run(image, chosen, *make_receiver());
    } catch (const OutOfMemory& error) {
      forward_.release_caches();
      forward_.allow_keeping(false);
      try {
        chosen = plan(image, held, chosen.need.tensors * 2 / 3);
      } catch (const InputError&) {
        throw OutOfMemory("{} ({} x {}): {}", image.path, image.facts.size.width, image.facts.size.height,
                          error.what());
      }
      log_line(LogLevel::OwnWarning,
               fmt::format("Memory ran out, so {} starts again and {}.", image.path, chosen.describe()));
    }
  }
}

Field Segmenter::logits_of(const Field& image, const std::vector<SizeChange>& changes, const ImagePlan& plan) {
  std::vector<Field> results;
  for (const Field& scaled : scaled_views(image, options_)) {
    for (const auto& axes : flips_of(options_)) {
      const Field view = thick_enough(mirrored(scaled, axes), model_);
      const Field logits = plan.method == ImagePlan::Method::Tiles
                               ? tiled_logits({model_, image_shape(model_, view.size), false}, view, plan.tiles)
                               : sliding_logits(forward_, view, plan.windows);
      results.push_back(resized(mirrored({scaled.size, logits.read}, axes), image.size));
    }
  }
  Field logits = mean_of(results);
  for (size_t i = changes.size(); i-- > 0;) {
    const auto [kind, before] = changes[i];
    logits = kind == SizeChange::Kind::Padded ? Field{before, logits.read} : resized(logits, before);
  }
  return logits;
}

void Segmenter::run(const ImageJob& image, const ImagePlan& plan, Receiver& receiver) {
  const NoGrad no_grad;
  const ImageCoding coding = model_.image_coding();
  Sample sample{image.pixels.empty() && plan.window_bytes == 0 ? read_image(image.path, coding) : image.pixels};
  PixelSource pixels = sample.image.empty() ? PixelSource(image.path, coding, plan.window_bytes, options_.spill_dir)
                                            : PixelSource(sample.image);
  std::optional<PixelSource> transformed;
  auto input = transforms_.apply_lazily(field_of(pixels, model_.device), sample.changes);
  if (!input) {
    sample.changes.clear();
    transforms_.apply(sample, RandomKey(0));
    input = field_of(transformed.emplace(sample.image), model_.device);
  }

  const Box whole = Box::of(pixels.size());
  // The common case resizes and takes the largest class in one kernel.
  const bool at_once =
      plan.labels_at_once && options_.scales == std::vector{1.0} && sample.changes.empty() && !receiver.wants_logits();
  const Tensor labels = at_once ? forward_.labels(input->read(whole)) : Tensor();
  const Field logits = logits_of(*input, sample.changes, plan);
  for (const Box& band : tiles_of(whole, {plan.box.height, whole.width})) {
    receiver.start_band(band);
    for (const Box& box : at_once ? std::vector{band} : tiles_of(band, plan.box)) {
      const Tensor values = at_once ? Tensor() : logits.read(box);
      receiver.take(box, at_once ? labels.elements(box.top * box.width, {1, box.height, box.width}) : argmax(values),
                    values);
      throw_if_cancelled();
    }
    receiver.finish_band(band, pixels);
  }
  receiver.finish();
}

}  // namespace dyseg

#include <typeinfo>

#include <dlfcn.h>

#include <dyseg/engine/infer/traced_pass.h>
#include <dyseg/framework/backend/memory_limit.h>
#include <dyseg/framework/gradcheck.h>
#include <dyseg/framework/plugin.h>

namespace dyseg {
namespace {

const void* library_of(const std::type_info& type) {
  Dl_info found{};
  return dladdr(type.name(), &found) == 0 ? nullptr : found.dli_fbase;
}

bool runs_as_on_shapes(const Model& model) {
  constexpr int64_t kSide = 64;
  const Shape shape{1, model.twin->in_channels(), kSide, kSide};
  Trace on_shapes;
  dry_run_peak(model.device, [&] {
    on_shapes = trace_of([&](const Tensor& x) { return (*model.twin)(x).front().coarse; }, empty(shape, Device::meta()),
                         paired_weights(*model.twin, *model.network));
  });
  const Trace on_values = trace_of([&](const Tensor& x) { return (*model.network)(x).front().coarse; },
                                   random_input(shape, 0, model.device).detach());
  const auto same_numbers = [](const Trace::Step& a, const Trace::Step& b) {
    return std::ranges::equal(a.call.attributes, b.call.attributes, {}, &Attribute::value, &Attribute::value);
  };
  return !on_shapes.difference_from(on_values) && std::ranges::equal(on_shapes.steps, on_values.steps, same_numbers);
}

}  // namespace

bool twin_is_faithful(const Model& model) {
  const SegmentationModel& network = *model.network;
  if (model.device == Device::meta() ||
      (!detail::has_plugins() && library_of(typeid(network)) == library_of(typeid(TracedPass))))
    return true;
  try {
    if (!model.is_faithful) model.is_faithful = runs_as_on_shapes(model);
  } catch (const Error&) {
    return true;  // The model needs a larger image, or will fail on the real one too.
  }
  return model.is_faithful.value_or(true);
}

TracedPass::TracedPass(const Model& model, const Shape& image, bool dry)
    : network(dry ? *model.twin : *model.network), twin(*model.twin), device(dry ? Device::meta() : model.device) {
  const auto coarse_logits = [&](const Tensor& input) {
    const Logits logits = twin(input).front();
    align_corners = logits.align_corners;
    return to_float32(logits.coarse);
  };
  dry_run_peak(model.device,
               [&] { trace = trace_of(coarse_logits, empty(image, Device::meta()), paired_weights(twin, network)); });
  if (trace.obstacle().empty() && (dry ? model.is_faithful == false : !twin_is_faithful(model)))
    trace.untraced = "a number that steers the model";
  trace.fold();
  if (trace.obstacle().empty()) constants_ = trace.constants_on(device);
}

Logits TracedPass::operator()(const Tensor& image) const {
  if (shortened_) return {shortened_->run(shortened_->constants_on(device), image), image, align_corners};
  if (constants_) return {trace.run(*constants_, image), image, align_corners};
  Logits logits = network(image).front();
  logits.coarse = to_float32(logits.coarse);
  return logits;
}

void TracedPass::keep_fixed_results(bool keeps) {
  if (!keeps) shortened_.reset();
  if (keeps && constants_ && !shortened_) shortened_ = trace.with_fixed_steps_done(device);
}

}  // namespace dyseg

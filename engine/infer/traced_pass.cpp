#include <dyseg/engine/infer/traced_pass.h>
#include <dyseg/framework/backend/memory_limit.h>

namespace dyseg {

TracedPass::TracedPass(const Model& model, const Shape& image, bool dry)
    : device(dry ? Device::meta() : model.device), network_(model.network), task_(model.task) {
  const auto coarse_logits = [&](const Tensor& input) {
    const Logits logits = task_->stacked((*network_)(input));
    align_corners = logits.align_corners;
    return Tensors{logits.coarse};
  };
  {
    const ModuleOnMeta on_meta(*network_);
    dry_run_peak(model.device,
                 [&] { trace = trace_of(coarse_logits, empty(image, Device::meta()), on_meta.weights(!dry)); });
  }
  trace.fold();
  if (trace.obstacle().empty()) constants_ = trace.constants_on(device);
}

Logits TracedPass::operator()(const Tensor& image) const {
  if (shortened_) return {shortened_->run(shortened_->constants_on(device), image)[0], image, align_corners};
  if (constants_) return {trace.run(*constants_, image)[0], image, align_corners};
  std::optional<ModuleOnMeta> on_meta;
  if (device == Device::meta()) on_meta.emplace(*network_);
  return task_->stacked((*network_)(image));
}

void TracedPass::keep_fixed_results(bool keeps) {
  if (!keeps) shortened_.reset();
  if (keeps && constants_ && !shortened_) shortened_ = trace.with_fixed_steps_done(device);
}

}  // namespace dyseg

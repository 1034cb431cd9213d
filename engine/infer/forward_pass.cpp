#include <dyseg/engine/infer/forward_pass.h>
#include <dyseg/framework/device.h>

namespace dyseg {

Logits ForwardPass::logits(const Tensor& image) {
  const Tensor coarse = run(image, kLogits);
  return {coarse, image, pass_->align_corners};
}

Tensor ForwardPass::labels(const Tensor& image) { return run(image, kLabels); }

void ForwardPass::release_caches() {
  free_kept();
  pass_.reset();
}

void ForwardPass::free_kept() {
  replay_.release();
  folded_ = {};
  repacked_ = {};
  if (pass_) pass_->keep_fixed_results(false);
  runs_ = 0;
}

Tensor ForwardPass::run(const Tensor& image, Output output) {
  const NoGrad no_grad;
  if (!pass_ || pass_->trace.shapes[Trace::kInput] != image.shape()) {
    release_caches();
    pass_ = std::make_unique<TracedPass>(model_, image.shape(), false);
  }
  const auto work = [&](const Tensors& given) {
    const Logits logits = (*pass_)(given[0]);
    return Tensors{output == kLabels ? argmax(logits) : logits.coarse};
  };
  const ComputeOptions options = options_of(image.device());
  const bool gains =
      image.device() == Device::cpu() ? options.precision == Precision::Bf16 : options.path != GpuPath::Plain;
  if (!may_keep_ || !gains) free_kept();
  if (++runs_ <= kFirstRuns) return work({image})[0];
  pass_->keep_fixed_results(true);
  const auto folded = folded_.use();
  const auto repacked = repacked_.use();
  return replay_.run({image}, output, work)[0];
}

}  // namespace dyseg

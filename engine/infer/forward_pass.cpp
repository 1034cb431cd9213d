#include <dyseg/engine/infer/forward_pass.h>
#include <dyseg/framework/backend/device_state.h>

namespace dyseg {

Logits ForwardPass::logits(const Tensor& image) {
  const Tensor coarse = run(image, kLogits);
  return {coarse, image, align_corners_};
}

Tensor ForwardPass::labels(const Tensor& image) { return run(image, kLabels); }

void ForwardPass::rest() {
  replay_.release();
  folded_ = {};
  runs_ = 0;
}

Tensor ForwardPass::run(const Tensor& image, Output output) {
  const NoGrad no_grad;
  const auto work = [&](const Replay::Tensors& given) {
    const Logits logits = network_(given[0]).front();
    align_corners_ = logits.align_corners;
    return Replay::Tensors{output == kLabels ? argmax(logits) : logits.coarse};
  };
  if (std::exchange(shape_, image.shape()) != image.shape() || !may_keep_ ||
      options_of(image.device()).path == GpuPath::Plain)
    rest();
  if (++runs_ <= kFirstRuns) return work({image})[0];
  const FoldedWeights::Use kept(folded_);
  return replay_.run({image}, output, work)[0];
}

}  // namespace dyseg

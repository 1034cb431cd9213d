// Every mode that changes what a thread's work does. A scope of the same name sets each, and restores it.
#pragma once

#include <functional>

#include <dyseg/framework/random.h>

namespace dyseg {

class Backend;
class FoldedWeights;
class Op;
class Profiler;
class Recompute;
class Recording;
class Tally;
class Tensor;
class Tracer;
struct JobOptions;
namespace cuda {
struct Capture;
}

struct ThreadModes {
  // What ops do.
  int no_grad = 0;
  int plain_ops = 0;
  int global_batch = 0;
  Recompute* recompute = nullptr;
  FoldedWeights* folded_weights = nullptr;
  const Backend* imitated_on_meta = nullptr;
  LayerRandomness layer_randomness{RandomKey(0)};
  int64_t layer_draws = 0;

  // Who watches them.
  const std::function<void(const Op&, const Tensor&)>* op_observer = nullptr;
  const std::function<void(const Tensor&)>* gradient_observer = nullptr;
  Tracer* tracer = nullptr;
  Profiler* profiler = nullptr;
  Tally* tally = nullptr;
  Recording* recording = nullptr;
  cuda::Capture* capture = nullptr;
  const JobOptions* job = nullptr;
};

ThreadModes& modes();

}  // namespace dyseg

#pragma once

#include <dyseg/engine/eval/metrics.h>
#include <dyseg/engine/eval/worst_images.h>

namespace dyseg {

struct Evaluation {
  Metrics metrics;
  WorstImages worst;
};

}  // namespace dyseg

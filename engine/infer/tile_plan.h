#pragma once

#include <dyseg/engine/infer/image_budget.h>

namespace dyseg {

/// In the largest exact tiles that fit; or only with an obstacle. A refusal also considers running `whole`.
ImagePlan plan_tiles(const ImageBudget& budget, const ImagePlan& whole);

}  // namespace dyseg

// Brings the transformers of Paddle and of the transformers library into dyseg's models.
#pragma once

#include <dyseg/framework/weights/weight_files.h>

namespace dyseg {

bool has_transformers_names(const NamedTensors& stored);

/// The file's tensors with the names and shapes that `own` has for them: a model's, or a backbone's. Linear layers
/// become 1 x 1 convolutions. Other tensors stay as they are.
NamedTensors in_own_form(WeightFile file, const NamedTensors& own);

}  // namespace dyseg

// dyseg cannot be tried on every card, so it tries its tuned path on each card that it meets.
#pragma once

#include <dyseg/framework/device.h>

namespace dyseg {

/// Whether a small job gives the same on `options.path` as on the plain one. If not, it warns and says what to report.
/// A pass is noted on disk, for this card, driver, cuDNN and dyseg. The device keeps the options that it had.
bool passes_path_check(Device device, const ComputeOptions& options);

}  // namespace dyseg

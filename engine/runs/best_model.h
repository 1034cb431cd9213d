// A checkpoint knows its run's best model by a checksum, so that the model is found wherever it lies, and no other is
// taken for it.
#pragma once

#include <string>

#include <dyseg/engine/runs/checkpoint.h>

namespace dyseg {

/// Empty if the file cannot be read.
std::string checksum_of(const std::string& path);

/// The file of the best model of the checkpoint `resumed`, which holds `state`; "" if it is gone. It is looked for in
/// the checkpoint's own save_dir and in `save_dir`.
std::string find_best_model(const std::string& resumed, const TrainState& state, size_t kind,
                            const std::string& save_dir);

}  // namespace dyseg

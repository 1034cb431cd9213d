// Cross-validation: a config's `folds` are pairs of lists, and each is a run in a folder of its own.
#pragma once

#include <dyseg/engine/config/config.h>
#include <dyseg/engine/jobs.h>

namespace dyseg {

/// Trains each fold, or the one that the options name. Then it logs and writes the scores of all that have ended.
void train_folds(const Value& folds, const JobOptions& job, const TrainOptions& options);

/// The config's val_dataset, with the list of the fold that the model comes from. Throws InputError if the models are
/// of several folds, as each image is then one that some have trained on.
Value held_out_from(const Config& config, const std::vector<std::string>& model_files);

}  // namespace dyseg

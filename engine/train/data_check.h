#pragma once

#include <dyseg/data/check/survey.h>
#include <dyseg/engine/config/config.h>

namespace dyseg {

constexpr const char* kTrainSet = "train_dataset";
constexpr const char* kUnlabeledSet = "unlabeled_dataset";  ///< In the `semi_supervised` block.
constexpr const char* kValSet = "val_dataset";

struct CheckedSet {
  std::string key;  ///< In the config.
  std::shared_ptr<const Dataset> dataset;
  Survey survey;
};

/// The survey of a job's data sets.
class DataCheck {
 public:
  /// `keys` are those of the config's data sets, in the order above. Missing ones are passed over.
  DataCheck(const Config& config, const std::vector<std::string>& keys, bool trusts_earlier);

  const std::vector<CheckedSet>& sets() const { return sets_; }
  /// Throws InputError if the config has no such data set.
  const CheckedSet& operator[](const std::string& key) const;

  /// Validation images that are trained on, and classes that training never sees.
  std::vector<std::string> warnings() const;
  /// Throws one InputError with all faults, by kind.
  void require_sound() const;
  /// Pixels and images by class, sizes, and suggested weights.
  void log_statistics() const;
  std::string to_json() const;

 private:
  std::vector<CheckedSet> sets_;
};

}  // namespace dyseg

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <dyseg/engine/config/config.h>

namespace dyseg {

/// What tells one job from another, so that no other takes over a run's folder. Each part is empty if it is not known.
struct JobIdentity {
  /// The marks are a survey's.
  static JobIdentity of(const Config& config, std::vector<uint32_t> train_marks,
                        const std::vector<uint32_t>& val_marks);

  /// How the job of `config` is another one. A change that a flag makes is meant, and data may grow or be corrected.
  std::optional<std::string> difference(const Config& config, const std::vector<uint32_t>& train_marks,
                                        bool keeps_global_batch) const;

  std::string settings = {};    ///< JSON of the config's parts that decide what is learnt.
  std::string train_data = {};  ///< The lowest marks, which are an even sample of the pairs.
  std::string val_data = {};    ///< A sum of all marks.
};

}  // namespace dyseg

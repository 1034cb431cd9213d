#pragma once

#include <dyseg/engine/jobs/init/lists.h>
#include <dyseg/engine/jobs/init/recipe.h>
#include <dyseg/engine/jobs/init/schedule.h>

namespace dyseg {

/// The config that `dyseg init` writes, but for its length.
struct ConfigText {
  std::string with(const RunLength& length) const;

  const InitOptions& options;
  const RecipeFacts& facts;
  const Recipe& recipe;
  std::vector<ListNames> lists;  ///< For each fold.
  std::string class_table;       ///< Its file, from the folder.
  size_t unlabeled;
};

}  // namespace dyseg

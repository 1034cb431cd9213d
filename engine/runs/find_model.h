#pragma once

#include <string>

namespace dyseg {

/// `given` is a file, a folder that holds one, or a save_dir: then its best model, unless training has gone on without
/// validation, and else its latest. If the save_dir has neither, the save_dirs inside it are searched.
std::string find_model_file(const std::string& given);

}  // namespace dyseg

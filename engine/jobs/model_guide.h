#pragma once

#include <string>

namespace dyseg {

/// A table of the models in their usual forms. It times each on this machine's CPU, which takes some seconds.
std::string model_guide();

}  // namespace dyseg

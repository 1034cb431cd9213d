#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace dyseg {

struct InitOptions {
  std::string folder;
  std::string images = {}, masks = {};  ///< By default, folders with the usual names inside `folder`.
  int64_t val_percent = 20;
  int64_t seed = 0;
  std::optional<double> threshold = {};
  std::string encoding = {};
  std::string preset = {};  ///< fast or accurate.
};

/// Pairs images and masks by name, splits them, and writes train.txt, val.txt, config.yml and perhaps test.txt and
/// unlabeled.txt into the folder. It fetches the weights that the config names.
void init_job(const InitOptions& options);

}  // namespace dyseg

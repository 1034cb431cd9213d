#pragma once

#include <string>
#include <vector>

namespace dyseg {

constexpr const char* kMaskFolder = "pseudo_color_prediction";
constexpr const char* kOverlayFolder = "added_prediction";

struct InferInput {
  std::string path;
  std::string overlay_name;  ///< Relative, with an image's extension.
  std::string mask_stem;     ///< Relative, without an extension.
};

/// Expands images, folders (with all below them but earlier results) and list files. No two inputs share a name.
std::vector<InferInput> find_infer_inputs(const std::vector<std::string>& sources, const std::string& encoding = "");

}  // namespace dyseg

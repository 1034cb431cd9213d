#pragma once

#include <string>
#include <vector>

#include <dyseg/data/polygons/polygon_files.h>
#include <dyseg/engine/infer/inference.h>
#include <dyseg/engine/weights/model_file.h>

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

struct InferOutputs {
  std::string save_dir = "output/result";
  bool save_logits = false;
  bool save_probabilities = false;
  bool save_areas = false;
  std::vector<double> custom_color = {};  ///< Red, green and blue of the first classes.
  PolygonOptions polygons = {};
  std::vector<std::string> other_inputs = {};  ///< Lists and the like, which no result may replace.
};

/// Writes a mask and an overlay for each input, which the ranks share out. It goes on past files that cannot be read,
/// then throws InputError.
void infer_files(const Model& model, const std::vector<InferInput>& inputs, const InferenceOptions& options,
                 const InferOutputs& outputs);

}  // namespace dyseg

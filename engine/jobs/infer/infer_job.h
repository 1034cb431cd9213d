#pragma once

#include <dyseg/engine/infer/inference.h>
#include <dyseg/engine/jobs.h>
#include <dyseg/engine/weights/model_file.h>

namespace dyseg {

constexpr const char* kMaskFolder = "pseudo_color_prediction";
constexpr const char* kOverlayFolder = "added_prediction";

struct InferInput {
  std::string path;
  std::string stem;              ///< Of its results: relative, and without an extension.
  std::string extension;         ///< Of its overlay, and of a stack's mask.
  bool keeps_extension = false;  ///< The stem ends in it, as another input has the same name.

  std::string own_kind_name() const { return keeps_extension ? stem : stem + extension; }
};

/// Expands images, folders (with all below them but earlier results) and list files. No two inputs share a name, and
/// an image of several files is there by its first.
std::vector<InferInput> find_infer_inputs(const std::vector<std::string>& sources, const ImageForm& form,
                                          const std::string& encoding);

/// The ranks share the inputs out.
void infer_files(const Model& model, const InferenceOptions& inference, const InferOptions& options);

}  // namespace dyseg

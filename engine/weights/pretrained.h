#pragma once

#include <optional>
#include <string>

#include <dyseg/data/transforms/transform.h>
#include <dyseg/engine/weights/model_file.h>

namespace dyseg {

/// The weights that `model.backbone.pretrained` and `model.pretrained` name.
class Pretrained {
 public:
  /// Finds or downloads the files, so that a wrong name shows before the data is read.
  explicit Pretrained(Value model_config);

  /// The backbone's, then the model's, which may differ in the classifiers only. `fed` is how images are normalized.
  void load_into(const Model& model, const std::optional<Normalization>& fed) const;
  /// Each is empty if there is none.
  std::vector<std::string> files() const { return {backbone_file_, model_file_}; }

 private:
  Value config_;
  std::string backbone_file_, model_file_;
};

/// Loads a file with dyseg's, Paddle's, timm's or transformers' names into the tensors of `module` whose names start
/// with `prefix`.
void load_backbone(Module& module, const std::string& prefix, const std::string& path, const std::string& type,
                   const std::optional<Normalization>& fed, Device device);

}  // namespace dyseg

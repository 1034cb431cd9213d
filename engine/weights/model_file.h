#pragma once

#include <memory>
#include <optional>
#include <string>

#include <dyseg/engine/config/model_card.h>
#include <dyseg/models/model.h>

namespace dyseg {

constexpr const char* kModelFileName = "model.safetensors";
constexpr const char* kBestModelFolder = "best_model";

/// A network with what is needed to use it.
struct Model {
  /// The network has no values yet.
  Model(ModelCard description, Device where);

  ModelCard card;
  std::shared_ptr<SegmentationModel> network;
  /// The same without values and in evaluation mode, for traces and plans. On the meta device, the network itself.
  std::shared_ptr<SegmentationModel> twin;
  Device device;
  mutable std::optional<bool> is_faithful = {};  ///< Once twin_is_faithful() has found out.
};

/// Each of the twin's tensors, and the network's that it stands for.
std::vector<std::pair<Tensor, Tensor>> paired_weights(const Module& twin, const Module& network);

/// `given` is a file, a folder that holds one, or a save_dir: then its best model, else its newest. If the save_dir has
/// neither, the save_dirs inside it are searched.
std::string find_model_file(const std::string& given);

/// If the card in the file at `path` means other things by its classes or by an image's values.
void warn_of_other_data(const ModelCard& stored, const ModelCard& wanted, const std::string& path);

void save_model(const Model& model, const std::string& path);
/// Strictly, into a model that is built already. Warns if the file describes another one with the same tensors.
void load_weights(Model& model, const std::string& path);
/// In evaluation mode, as `config` describes it or, without one, as the file does.
Model load_model(const std::string& path, const Config* config, Device device);

}  // namespace dyseg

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
  /// An ensemble, which gives the mean of its members' logits. Throws InputError unless they take the same images and
  /// give the same classes. `paths` are for messages.
  Model(const std::vector<Model>& members, const std::vector<std::string>& paths);

  ImageCoding image_coding() const { return {network->in_channels(), card.range, card.form}; }

  ModelCard card;
  std::shared_ptr<SegmentationModel> network;
  std::shared_ptr<const Task> task;
  Device device;
};

/// For pretrained weights, if their card means other things by its classes or by an image's values.
void warn_of_other_data(const ModelCard& stored, const ModelCard& wanted, const std::string& path);

void save_model(const Model& model, const std::string& path);
/// Strictly, into a model that is built already. The file may not describe another one.
void load_weights(Model& model, const std::string& path);
/// In evaluation mode, as the file describes it or, if it does not, as `config` does. Their data must agree.
Model load_model(const std::string& path, const Config* config, Device device);

}  // namespace dyseg

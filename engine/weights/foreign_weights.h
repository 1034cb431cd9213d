// Brings the weights of timm and of segmentation_models.pytorch (smp) into dyseg's backbones and decoders.
#pragma once

#include <optional>
#include <string>

#include <dyseg/data/transforms/transform.h>
#include <dyseg/framework/tensor.h>
#include <dyseg/framework/weights/weight_files.h>

namespace dyseg {

bool has_timm_names(const NamedTensors& stored);

/// A timm backbone's tensors, or a torchvision ResNet's, under dyseg's names and without the classifier.
NamedTensors from_timm_names(const NamedTensors& stored);

bool has_smp_names(const NamedTensors& stored);
NamedTensors from_smp_names(const NamedTensors& stored);

/// Throws InputError if timm's or smp's config.json beside the weights names a variant that may have the tensors of one
/// of dyseg's networks, but not its steps.
void require_known_variant(const std::string& path);

/// What timm's or transformers' weights at `path` expect: by the config.json beside them, or else ImageNet's.
Normalization published_normalization(const std::string& path);

/// A backbone's first convolution, and the vector that can make up for a shift of its result.
struct FirstLayer {
  const char *weight, *shift;
  float sign;  ///< With which `shift` enters the result.
};
constexpr FirstLayer kFirstLayers[] = {
    {"conv1_1._conv.weight", "conv1_1._batch_norm._mean", -1},
    {"conv1._conv.weight", "conv1._batch_norm._mean", -1},
    {"conv_stem.weight", "bn1._mean", -1},
    {"stem.0.weight", "stem.0.bias", 1},
    {"patch_embed1.proj.weight", "patch_embed1.proj.bias", 1},
    {"embeddings.patch_embeddings.projection.weight", "embeddings.patch_embeddings.projection.bias", 1}};

/// Changes a backbone's first layer, so that it gives on images normalized as `fed` what it gave on ones normalized as
/// `expected`. That is exact but at the border, whose zero padding stands for another grey. `fed` may be of one
/// channel.
void adapt_first_layer(NamedTensors& backbone, const Normalization& expected, const Normalization& fed);

/// Adds a shortcut `unit` that, in evaluation, passes its `channels` on unchanged.
void add_identity_unit(NamedTensors& backbone, const std::string& unit, int64_t channels);

// Brings the transformers of Paddle and of the transformers library into dyseg's models.

bool has_transformers_names(const NamedTensors& stored);

/// The file's tensors with the names and shapes that `own` has for them: a model's, or a backbone's. Linear layers
/// become 1 x 1 convolutions. Other tensors stay as they are.
NamedTensors in_own_form(WeightFile file, const NamedTensors& own);

}  // namespace dyseg

#pragma once

#include <dyseg/data/images/image_file.h>
#include <dyseg/data/transforms/transform.h>
#include <dyseg/engine/infer/inference.h>
#include <dyseg/engine/infer/sliding.h>
#include <dyseg/engine/infer/tiles/tiling.h>
#include <dyseg/engine/weights/model_file.h>
#include <dyseg/framework/backend/memory_limit.h>
#include <dyseg/framework/support/lru_cache.h>

namespace dyseg {

/// What planning takes from a file's header.
struct ImageFacts {
  explicit ImageFacts(const ImageReader& reader);
  ImageFacts(Size2 plane, int pixel_type) : size(plane), type(pixel_type) {}

  Size2 size;
  int type;
  size_t decoder_bytes = 0;  ///< Add those of a label that is read alongside.
};

/// How one image gets through a model within the memory limit.
struct ImagePlan {
  enum class Method { Whole, Sliding, Tiles, SlidingInstead };

  std::string describe() const;
  /// For memory that is not in tensors.
  void reserve(size_t bytes);

  Method method = Method::Whole;
  Windows windows = {};
  Tiles tiles = {};
  std::string obstacle = {};    ///< To tiles, if it has windows instead.
  bool labels_at_once = false;  ///< There is room to find the whole image's classes in one kernel.
  size_t spilt_bytes = 0;
  Size2 box;                  ///< Logits are finished in boxes of this size, a band at a time.
  size_t window_bytes = 0;    ///< For PixelSource. Zero if a transform needs the whole image.
  size_t reserved_bytes = 0;  ///< The part of need.host that is not in tensors.
  MemoryNeed need = {};
};

/// The image at each of the options' scales.
std::vector<Field> scaled_views(const Field& image, const InferenceOptions& options);
/// The axes to mirror, for each view of a scale.
std::vector<std::vector<int>> flips_of(const InferenceOptions& options);

Shape image_shape(const Model& model, Size2 size);
/// Padded at the bottom and right, if it is thinner than the model's poolings and strides allow.
Field thick_enough(const Field& view, const Model& model);

/// Of running the model on one window.
struct WindowCost {
  size_t peak_bytes, coarse_bytes;
  size_t labels_bytes;  ///< The peak, if the classes are found at once.
  int64_t attended_keys;
};
/// By the image's size and the window's.
using WindowCosts = LruCache<std::pair<Size2, Size2>, WindowCost>;

/// Plans from shapes alone, by running the model on the meta device.
class ImagePlanner {
 public:
  ImagePlanner(const Model& model, InferenceOptions options);

  /// `held` will be taken before the image runs. Throws InputError, with the least limit, if nothing fits.
  ImagePlan plan(const ImageFacts& image, MemoryNeed held = {}, size_t most_tensor_bytes = SIZE_MAX);

 private:
  const Model& model_;
  InferenceOptions options_;
  Transforms transforms_;
  WindowCosts window_costs_{256};
};

}  // namespace dyseg

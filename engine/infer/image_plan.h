#pragma once

#include <dyseg/data/images/image_file.h>
#include <dyseg/data/transforms/transform.h>
#include <dyseg/engine/infer/inference.h>
#include <dyseg/engine/infer/sliding.h>
#include <dyseg/engine/infer/tiling.h>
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

  Method method = Method::Whole;
  Windows windows = {};
  Tiles tiles = {};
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

/// Plans from shapes alone, by running a twin of the model on the meta device.
class ImagePlanner {
 public:
  ImagePlanner(const Model& model, InferenceOptions options);

  /// `held` will be taken before the image runs. Throws InputError, with the least limit, if nothing fits.
  ImagePlan plan(const ImageFacts& image, MemoryNeed held = {}, size_t most_tensor_bytes = SIZE_MAX);

 private:
  class Draft;
  struct Cost {
    size_t peak_bytes, coarse_bytes;
    size_t labels_bytes = 0;  // The peak, if the classes are found at once.
  };

  Device device_;
  Model twin_;
  InferenceOptions options_;
  Transforms transforms_;
  LruCache<std::pair<Size2, Size2>, Cost> window_costs_{256};
};

}  // namespace dyseg

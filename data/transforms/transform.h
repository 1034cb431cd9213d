#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <opencv2/core/mat.hpp>

#include <dyseg/data/images/sample.h>
#include <dyseg/data/planes/field.h>
#include <dyseg/framework/random.h>
#include <dyseg/framework/tensor.h>
#include <dyseg/framework/value.h>

namespace dyseg {

/// (x / 255 - mean) / deviation, with a value for each channel.
struct Normalization {
  std::vector<float> mean, deviation;

  bool operator==(const Normalization&) const = default;
};

class Transform {
 public:
  static constexpr const char* kKind = "transform";

  virtual ~Transform() = default;
  /// Called from several threads. It replaces the sample's matrices and never writes into them.
  virtual void apply(Sample& sample, RandomStream& random) const = 0;
  /// True of augmentations, which would make evaluation random.
  virtual bool training_only() const { return false; }

  /// True of augmentations that leave every pixel in its place.
  virtual bool recolors() const { return false; }

  enum class Reads { Nothing, WholeNumbers, Fractions };
  /// How much of a pixel's value it looks at. One that only moves pixels reads nothing.
  virtual Reads reads() const { return Reads::Fractions; }
  /// True if it only sets a sample's pending size.
  virtual bool puts_off_resizing() const { return false; }
  /// True if it deals with a sample's pending resize.
  virtual bool crops() const { return false; }
  /// The normalization that the transform applies, if it does nothing else.
  virtual std::optional<Normalization> as_normalization(int64_t /*channels*/) const { return std::nullopt; }
  /// The largest size that it can make of an image of this size. Memory plans rest on it.
  virtual Size2 largest_size(Size2 before) const { return before; }
  /// The smallest, if all that it does is to set a pending size.
  virtual std::optional<Size2> smallest_size(Size2 /*before*/) const { return std::nullopt; }
  /// As apply(), for an image that is too large to hold. Empty if it needs the whole image.
  virtual std::optional<Field> apply_lazily(const Field& /*image*/, std::vector<SizeChange>& /*changes*/) const {
    return std::nullopt;
  }
};

constexpr const char* kAddsBackground = "AddMultiLabelAuxiliaryCategory";
/// Of a config's list of transforms.
bool adds_background_class(const Value& list);

enum class Recoloring { Applied, Skipped };

/// A config's list of transforms.
class Transforms {
 public:
  explicit Transforms(const Value& list, int64_t ignore_index = 255);
  /// Throws InputError if one of them is for training only.
  void require_fit_for_evaluation() const;
  /// The config of those that are not for training only.
  Value evaluation_part() const;
  void apply(Sample& sample, RandomKey key) const;
  /// As apply(), but a normalization at the end is left to the caller, who can send 8-bit pixels to the device.
  void apply_before_normalization(Sample& sample, RandomKey key, Recoloring recoloring = Recoloring::Applied) const;
  /// Throws InputError unless all of them recolour.
  void require_only_recoloring() const;
  /// Throws InputError if one but the last normalizes.
  void require_late_normalization(int64_t channels) const;
  std::optional<Normalization> final_normalization(int64_t channels) const;
  std::optional<Field> apply_lazily(Field image, std::vector<SizeChange>& changes) const;

  /// If they start with a crop, or with a random scale and a crop: the most of an image that this reads.
  std::optional<Size2> source_window(Size2 image) const;

  struct Bounds {
    Size2 size;                           ///< Of the result.
    size_t bytes;                         ///< Held on the way, besides the input.
    size_t sample_bytes = sizeof(float);  ///< Of the result before a final normalization.
  };
  Bounds bounds(Size2 image, int64_t channels, int64_t label_channels = 1) const;

 private:
  void apply_first(size_t count, Sample& sample, RandomKey key, Recoloring recoloring) const;

  Value config_;
  std::vector<std::shared_ptr<Transform>> steps_;
};

}  // namespace dyseg

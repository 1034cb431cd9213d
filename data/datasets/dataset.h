#pragma once

#include <string>
#include <vector>

#include <dyseg/data/datasets/lists/list_file.h>
#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/label_file.h>
#include <dyseg/data/transforms/transform.h>
#include <dyseg/framework/options.h>

namespace dyseg {

/// What a data set's config says, short of its files.
struct DatasetFacts {
  explicit DatasetFacts(const Options& options);
  /// From a config's `train_dataset` or `val_dataset`. The data need not be on this machine.
  static DatasetFacts of(const Value& config);
  ImageCoding image_coding() const { return {channels, range, form}; }
  /// Whether `names` are this set's in another order.
  bool can_match_classes(const std::vector<std::string>& names) const;
  /// label_map, in one spelling.
  std::string label_map_text() const;
  bool ignores_a_class() const { return ignore_index >= 0 && ignore_index < coding.num_classes; }

  ImageForm form;
  int64_t num_classes, ignore_index;
  int64_t channels;  ///< The model's: img_channels for the slice and for each neighbour.
  ValueRange range;
  bool samples_by_area;
  double rare_class_share;
  LabelCoding coding;
  bool accepts_misplaced_labels, accepts_object_numbers;
  std::vector<std::string> warnings;
  std::vector<std::string> class_names;  ///< Empty if none are given or found.
};

/// Image files with their labels. A subclass says where they are.
class Dataset {
 public:
  static constexpr const char* kKind = "dataset";

  virtual ~Dataset() = default;
  /// `own` plus the options that every data set has. A well-known data set gives its class count.
  static std::vector<Option> with_common_options(std::vector<Option> own, std::optional<int> num_classes = {});

  int64_t size() const { return std::ssize(listing_.pairs); }
  const FilePair& files(int64_t index) const { return listing_.pairs.at(index); }
  /// Where each image or volume starts among the files, and then their end.
  const std::vector<int64_t>& case_starts() const { return case_starts_; }
  const Listing& listing() const { return listing_; }
  const DatasetFacts& facts() const { return facts_; }
  const Transforms& transforms() const { return transforms_; }

  /// So many of its files, at even steps. Each is a case of its own.
  std::shared_ptr<const Dataset> thinned_to(int64_t count) const;
  /// Of its config and its lists.
  std::vector<std::string> warnings() const;

  ImageReader open_image(int64_t index) const { return {files(index).image, facts_.image_coding()}; }
  /// Throws DataFault unless the label has the size `image`.
  LabelReader open_label(int64_t index, Size2 image) const { return open_label(files(index), image); }
  /// Throws DataFault if both files know where they lie, and that differs; or if a window hides that their sizes do.
  void require_same_place(int64_t index) const;
  /// Gives the labels the ids that their classes have among `names`, if can_match_classes().
  void match_classes(const std::vector<std::string>& names);
  /// Thread-safe. Each label is a class, or the ignore_index, as it is wherever the image has no data. An image without
  /// a label gets one class all over, so that the ignore_index marks its padding.
  Sample read_whole(int64_t index) const;
  /// The same, transformed. A final normalization is left to PixelFeed.
  Sample load_for_training(int64_t index, RandomKey key, Recoloring recoloring = Recoloring::Applied,
                           std::optional<cv::Point2d> focus = {}) const;
  /// How much of an image of this size that reads at most.
  int64_t pixels_read_of(Size2 image) const;

 protected:
  Dataset(const Options& options, Listing listing);

 private:
  Dataset(DatasetFacts facts, Transforms transforms) : facts_(std::move(facts)), transforms_(std::move(transforms)) {}
  LabelReader open_label(const FilePair& pair, Size2 image) const;
  Sample read(const FilePair& pair, ImageReader image) const;

  DatasetFacts facts_;
  Transforms transforms_;
  Listing listing_;
  std::vector<int64_t> case_starts_;
};

/// Builds a config's `train_dataset` or `val_dataset`. Entries that cannot be used are noted in its listing.
std::shared_ptr<Dataset> list_dataset(const Value& config);
/// The same, but such entries are an InputError, and warnings are logged.
std::shared_ptr<Dataset> build_dataset(const Value& config);

constexpr const char* kUnlabeledMode = "unlabeled";
/// The whole config of an `unlabeled_dataset`, which takes what it leaves out from the training set's.
Value unlabeled_dataset_config(Value given, const Value& train_config);

/// Of a data set's text files; empty if its config names none.
std::string encoding_of(const Options& options);
/// A config's `mode`, in lower case. It must be one of `known`.
std::string dataset_mode(const Options& options, const std::vector<std::string>& known);

}  // namespace dyseg

// What a config for pairs of images and masks must say, found by reading them.
#pragma once

#include <set>

#include <dyseg/data/datasets/class_table.h>
#include <dyseg/data/datasets/mask_folders.h>
#include <dyseg/data/images/image_file.h>
#include <dyseg/data/transforms/transform.h>

namespace dyseg {

struct InspectedPair {
  FilePair files;
  Split split;                          ///< After splitting, None is a gap between the sides.
  std::vector<FilePair> pictures = {};  ///< See pictures_of().
  Size2 size = {};
  uint64_t content = 0;                      ///< A hash of the image's pixels.
  cv::Mat likeness = {};                     ///< Its first picture in 8 x 8, with a mean of 0 and a norm of 1.
  std::optional<cv::Rect2d> footprint = {};  ///< On the map.
  std::set<StoredLabel> labels = {};
};
using InspectedPairs = std::vector<InspectedPair>;

struct ImageFindings {
  ImageCoding coding;        ///< Of a slice without its neighbours, and with a range unless it needs none.
  Normalization statistics;  ///< If there is a range.
  int64_t neighbors = 0;     ///< That are worth seeing.
  double anisotropy = 0;     ///< The slices' distance in pixels; 0 if it is not known.
  bool are_volumes = false, know_their_anatomy = false, are_photographs = false;
  std::string shallow = {}, deep = {};  ///< A file of 8 bits, and one of more.
};

/// From the headers. Fills in each pair's pictures, size and footprint. Throws InputError.
ImageFindings inspect_headers(InspectedPairs& pairs, const std::vector<std::string>& band_files);
/// Fills in the rest of the findings, and each content and likeness. Images for testing count in no statistic.
void inspect_pixels(InspectedPairs& pairs, ImageFindings& findings);

struct MaskFindings {
  LabelCoding coding;
  std::vector<std::string> class_names;
  bool names_are_in_table = true;
};

struct MaskHints {
  ClassTable table;
  std::optional<double> threshold = {};
  std::string field = {};  ///< Of a GIS's shapes; "none" if they are all of one class.
};

/// Fills in each pair's labels. Throws InputError.
MaskFindings inspect_masks(InspectedPairs& pairs, const MaskHints& hints);

/// By a sample of the masks for training.
struct ClassShapes {
  static ClassShapes of(const InspectedPairs& pairs, const LabelCoding& coding);

  double thin_width = 1;  ///< Of the regions of the thinner classes, in pixels.
  double rarest_share = 1;
  bool have_a_top = false;  ///< Some class keeps to the upper or the lower part, as the sky does.
};

/// Calls `inspect` with each, and then throws one InputError for all their DataFaults.
void inspect_each(InspectedPairs& pairs, const std::function<void(InspectedPair&)>& inspect);

struct SplitOptions {
  int64_t val_percent, folds;
  RandomKey key;
  int64_t gap_slices;
  const LabelCoding& coding;
};

/// The pairs with their sides, once for each fold. Those that have a side keep it, and what belongs together stays so.
/// A lone scene or stack is cut into parts. Throws InputError if a side stays empty.
std::vector<InspectedPairs> split_pairs(InspectedPairs pairs, const SplitOptions& options);

}  // namespace dyseg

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
  Split split;
  Size2 size = {};
  uint64_t content = 0;  ///< A hash of the image's pixels.
  std::set<StoredLabel> labels = {};
};

struct ImageFindings {
  ImageCoding coding;        ///< With a range unless all have 8 bits.
  Normalization statistics;  ///< If there is a range.
};
/// Fills in each size and content. Images for testing count in no statistic. Throws InputError.
ImageFindings inspect_images(std::vector<InspectedPair>& pairs);

struct MaskFindings {
  LabelCoding coding;
  std::vector<std::string> class_names;
};
/// Fills in each pair's labels. Throws InputError.
MaskFindings inspect_masks(std::vector<InspectedPair>& pairs, const ClassTable& table, std::optional<double> threshold);

/// How many pixels wide the regions of the thinner classes are, by a sample of the masks for training.
double thin_class_width(const std::vector<InspectedPair>& pairs, const LabelCoding& coding);

/// Calls `inspect` with each, and then throws one InputError for all their DataFaults.
void inspect_each(std::vector<InspectedPair>& pairs, const std::function<void(InspectedPair&)>& inspect);

/// Gives each pair a side. Those that have one keep it, and copies of an image stay together. Throws InputError if
/// that leaves nothing to train on.
void split_pairs(std::vector<InspectedPair>& pairs, int64_t val_percent, RandomKey key);

}  // namespace dyseg

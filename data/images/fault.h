#pragma once

#include <dyseg/framework/error.h>

namespace dyseg {

/// What `dyseg check` groups faults by.
struct FaultKind {
  const char *title, *fix;
};

namespace fault {
inline constexpr FaultKind kListing{"Entries that cannot be used", "Correct the list, the folder or dataset_root."};
inline constexpr FaultKind kUnreadable{"Files that cannot be read", "Replace the file, or take it out of the list."};
inline constexpr FaultKind kBands{"Images with other bands than img_channels",
                                  "Set the data set's img_channels, or convert the file."};
inline constexpr FaultKind kNoRange{"Images whose range is not known",
                                    "Train with the data sets' value_range, which dyseg init measures."};
inline constexpr FaultKind kSizes{"Images and labels of different sizes",
                                  "Make them the same size. EXIF rotation is applied to both."};
inline constexpr FaultKind kSlices{"Images and labels with different numbers of slices",
                                   "Give each slice a label. If the image's are channels, have its metadata say so: in "
                                   "ImageJ, by Image > Properties."};
inline constexpr FaultKind kBandFiles{
    "Files of one image that lie on different grids",
    "Resample them onto one grid, as by gdalwarp, or join them by gdalbuildvrt -separate."};
inline constexpr FaultKind kMisplaced{
    "Labels that lie elsewhere than their images",
    "Pair each image with its own label, or warp the label onto its grid. If only its "
    "tags are wrong, add `accept: [misplaced_labels]` to the data set."};
inline constexpr FaultKind kObjectNumbers{"Labels that number objects",
                                          "To find each object, set num_classes: 3 and label_objects: true. If the "
                                          "numbers are classes, give class_names, or add "
                                          "`accept: [object_numbers]` to the data set."};
inline constexpr FaultKind kLossyLabel{"JPEG labels",
                                       "Export the label again as PNG. Of two classes, set label_threshold: 128."};
inline constexpr FaultKind kTransparent{
    "Labels with transparent pixels",
    "If alpha is the mask, set label_band: alpha. Or flatten the label, or give its colours a label_map."};
inline constexpr FaultKind kBlended{
    "Labels with anti-aliased edges",
    "Draw and resize labels without smoothing (nearest neighbour). Of two classes, set label_threshold: 128."};
inline constexpr FaultKind kStrayValue{"Label values that are not classes",
                                       "Correct the file, or the data set's num_classes, ignore_index or label_map."};
inline constexpr FaultKind kNothingToLearn{
    "Data sets with nothing to learn",
    "If ignore_index marks a class, as in 0/255 masks, give it an id with label_map."};
inline constexpr FaultKind kTooFew{"Data sets smaller than a batch",
                                   "Lower batch_size, add images, or set the data set's sampling: by_area."};
}  // namespace fault

class DataFault : public InputError {
 public:
  /// `finding` names the file and what was found.
  DataFault(const FaultKind& kind, const std::string& finding)
      : InputError("{}. {}", finding, kind.fix), kind_(&kind), length_(finding.size()) {}

  const FaultKind& kind() const { return *kind_; }
  std::string finding() const { return {what(), length_}; }

 private:
  const FaultKind* kind_;
  size_t length_;
};

}  // namespace dyseg

#pragma once

#include <dyseg/data/datasets/lists/list_file.h>
#include <dyseg/data/images/image_file.h>

namespace dyseg {

/// The images that a line of a list stands for: itself, or each slice of its stack. The label gets the part that the
/// image names. Throws DataFault.
std::vector<FilePair> pictures_of(const FilePair& files, const ImageCoding& coding);

/// Puts those in the place of each pair. Returns where each image or volume starts, and then their end. A pair that
/// cannot be read stays, for the survey to report.
std::vector<int64_t> expand_stacks(Listing& listing, const ImageCoding& coding);

}  // namespace dyseg

// Folders of images and masks that no list describes.
#pragma once

#include <map>

#include <dyseg/data/datasets/folders.h>
#include <dyseg/data/datasets/lists/list_file.h>

namespace dyseg {

struct MaskFolders {
  std::string root;
  std::string images = {}, masks = {};  ///< By default, folders with the usual names inside `root` or its splits.
  std::string encoding = {};
};

struct SplitPair {
  FilePair files;
  Split split;  ///< By the folders' names, VOC's lists or splits.txt.
};

struct FoundPairs {
  std::vector<SplitPair> pairs;
  std::vector<std::string> unlabeled;   ///< Images without a mask, unless they are for validating or testing.
  std::vector<std::string> band_files;  ///< See ImageForm.
};

/// Whether find_pairs() has somewhere to look.
bool has_image_folder(const MaskFolders& folders);
/// Pairs them by name, and warns of those that stay alone.
FoundPairs find_pairs(const MaskFolders& folders);

/// splits.txt, in which an import keeps an export's split. Names are below images/, without the extension.
std::map<std::string, Split> read_splits(const std::string& root);
void write_splits(const std::string& root, const std::map<std::string, Split>& splits);

}  // namespace dyseg

#include <algorithm>
#include <filesystem>

#include <dyseg/data/datasets/mask_folders.h>
#include <dyseg/data/datasets/text_file.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

const Names kImageFolders{"images", "image", "imgs", "img", "jpegimages"};
const Names kMaskFolders{"labels", "label", "masks", "mask", "segmentationclass", "annotations", "gt"};

/// Of the folders in `parent`, by their names in lower case.
std::map<std::string, fs::path> folders_in(const fs::path& parent) {
  std::map<std::string, fs::path> folders;
  for (const auto& entry : fs::directory_iterator(parent)) {
    if (entry.is_directory()) folders[lower_case(entry.path().filename().string())] = entry.path();
  }
  return folders;
}

/// Empty if there is none.
fs::path usual_folder(const fs::path& parent, const Names& usual, const std::string& prefix = "") {
  const auto folders = folders_in(parent);
  for (const std::string& name : usual) {
    if (folders.contains(prefix + name)) return folders.at(prefix + name);
  }
  return {};
}

fs::path find_folder(const fs::path& root, const std::string& given, const Names& usual, const char* flag) {
  for (const fs::path& named : {fs::path(given), root / given}) {
    if (!given.empty() && fs::is_directory(named)) return named;
  }
  if (!given.empty()) throw InputError("{}: there is no folder '{}'", flag, given);
  fs::path found = usual_folder(root, usual);
  if (found.empty()) throw InputError("{} has no folder named {}. Name one with {}.", root.string(), join(usual), flag);
  return found;
}

struct Part {
  fs::path images, masks;
  Split split;
};

/// train/images and train/masks; train_images and train_masks; train and trainannot; or both in train.
std::vector<Part> parts_by_split(const fs::path& root) {
  std::vector<Part> parts;
  for (const auto& [name, folder] : folders_in(root)) {
    const size_t cut = name.find('_');
    const std::string word = name.substr(0, cut);
    if (split_named(word) == Split::None ||
        (cut != std::string::npos && std::ranges::count(kImageFolders, name.substr(cut + 1)) == 0))
      continue;
    const fs::path inner = usual_folder(folder, kImageFolders);
    Part& part = parts.emplace_back(Part{inner.empty() ? folder : inner, folder, split_named(word)});
    for (const fs::path& masks : {usual_folder(root, {"annot"}, word), usual_folder(root, kMaskFolders, word + "_"),
                                  usual_folder(folder, kMaskFolders)}) {
      if (!masks.empty()) part.masks = masks;
    }
  }
  return parts;
}

std::vector<Part> parts_of(const MaskFolders& folders) {
  if (folders.images.empty() && folders.masks.empty() && usual_folder(folders.root, kImageFolders).empty()) {
    if (std::vector<Part> parts = parts_by_split(folders.root); !parts.empty()) return parts;
  }
  return {{find_folder(folders.root, folders.images, kImageFolders, "--images"),
           find_folder(folders.root, folders.masks, kMaskFolders, "--masks"), Split::None}};
}

/// By path below the folder, without the extension.
std::map<std::string, std::string> files_by_name(const fs::path& folder, const Names& skipped) {
  std::map<std::string, std::string> files;
  for (const std::string& path : images_under(folder, skipped)) {
    const auto [earlier, is_new] = files.emplace(fs::path(path).lexically_relative(folder).replace_extension(), path);
    if (!is_new) throw InputError("{} and {} have one name. Remove or rename one of them.", earlier->second, path);
  }
  return files;
}

std::map<std::string, Split> listed_splits(const MaskFolders& folders) {
  std::map<std::string, Split> splits = read_splits(folders.root);
  const fs::path lists = fs::path(folders.root) / "ImageSets/Segmentation";
  for (const std::string& list : fs::is_directory(lists) ? files_under(lists) : Names()) {
    const Split split = split_named(fs::path(list).stem());
    if (split == Split::None) continue;
    for (const TextLine& line : read_lines(list, {folders.encoding}))
      splits[line.text] = std::max(splits[line.text], split);
  }
  return splits;
}

class Pairing {
 public:
  explicit Pairing(const MaskFolders& folders) : listed_(listed_splits(folders)) {
    for (const Part& part : parts_of(folders)) add(part);
    if (!lone_images_.empty())
      log_warning("{} images have no mask, and are left out: {}.", lone_images_.size(), join(lone_images_, 10));
    if (!lone_masks_.empty())
      log_warning("{} masks have no image, and are left out: {}.", lone_masks_.size(), join(lone_masks_, 10));
  }

  FoundPairs found;

 private:
  void add(const Part& part) {
    auto images =
        files_by_name(part.images, part.masks.parent_path() == part.images ? Names{part.masks.filename()} : Names());
    const bool together = fs::equivalent(part.images, part.masks);
    auto masks = together ? images : files_by_name(part.masks, {});
    const auto has_suffix = [](const auto& file) { return without_mask_suffix(file.first) != file.first; };
    if (together) {
      std::erase_if(images, has_suffix);
      std::erase_if(masks, std::not_fn(has_suffix));
    }
    for (const auto& [name, image] : images) {
      auto mask = masks.extract(name);
      for (const std::string& suffix : kMaskSuffixes) {
        if (images.contains(name + suffix) || !masks.contains(name + suffix)) continue;
        if (!mask.empty())
          throw InputError("{} and {} are both named as masks of {}. Move one of them away.", mask.mapped(),
                           masks.at(name + suffix), image);
        mask = masks.extract(name + suffix);
      }
      const Split split = listed_.contains(name)      ? listed_.at(name)
                          : part.split != Split::None ? part.split
                                                      : split_of_path(name);
      mask.empty() ? lone_images_.push_back(image) : found.pairs.push_back({{image, mask.mapped()}, split});
      if (mask.empty() && (split == Split::None || split == Split::Train)) found.unlabeled.push_back(image);
    }
    for (const auto& [name, mask] : masks) lone_masks_.push_back(mask);
  }

  std::map<std::string, Split> listed_;
  Names lone_images_, lone_masks_;
};

}  // namespace

FoundPairs find_pairs(const MaskFolders& folders) { return std::move(Pairing(folders).found); }

std::map<std::string, Split> read_splits(const std::string& root) {
  std::map<std::string, Split> splits;
  const std::string path = fs::path(root) / "splits.txt";
  for (const TextLine& line : fs::exists(path) ? read_lines(path) : std::vector<TextLine>()) {
    if (line.text.starts_with('#')) continue;
    const size_t cut = std::min(line.text.find_first_of(" \t,;"), line.text.size() - 1);
    // After a space comes the name as it stands, which may hold more of them.
    std::vector<std::string> cells = line.text[cut] == ' '
                                         ? Names{line.text.substr(0, cut), std::string(trim(line.text.substr(cut)))}
                                         : cells_of(line.text, line.text[cut]);
    std::erase(cells, "");
    if (cells.empty()) continue;
    if (cells.size() != 2 || split_named(cells[0]) == Split::None)
      throw InputError(
          "{}:{}: expected train, val or test and then an image's name, found '{:.80}'. Correct or remove the file.",
          path, line.number, line.text);
    splits[cells[1]] = split_named(cells[0]);
  }
  return splits;
}

void write_splits(const std::string& root, const std::map<std::string, Split>& splits) {
  std::string text = "# The split of the imported exports, which dyseg init keeps.\n";
  for (const auto& [name, split] : splits) text += fmt::format("{} {}\n", name_of(split), name);
  write_file(fs::path(root) / "splits.txt", text);
}

}  // namespace dyseg

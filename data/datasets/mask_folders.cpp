#include <algorithm>
#include <filesystem>
#include <set>

#include <dyseg/data/datasets/mask_folders.h>
#include <dyseg/data/datasets/text_file.h>
#include <dyseg/data/images/files/file_format.h>
#include <dyseg/data/images/files/file_part.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

const Names kImageFolders{"images", "image", "imgs", "img", "jpegimages", "imagestr"};
const Names kMaskFolders{"labels", "label", "masks", "mask", "segmentationclass", "annotations", "gt", "labelstr"};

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

/// For change detection, the earlier images lie in A/ and the later ones in B/.
Names folders_by_time(const fs::path& parent) {
  for (const auto& [first, second] : {std::pair("a", "b"), {"t1", "t2"}, {"before", "after"}}) {
    const auto folders = folders_in(parent);
    if (folders.contains(first) && folders.contains(second))
      return {folders.at(first).filename().string() + "/", folders.at(second).filename().string() + "/"};
  }
  return {};
}

fs::path image_folder_in(const fs::path& parent) {
  if (const fs::path usual = usual_folder(parent, kImageFolders); !usual.empty()) return usual;
  const Names times = folders_by_time(parent);
  return times.empty() ? fs::path() : (parent / times[0]).parent_path();
}

/// That which is `given`, or the only one in `root`.
fs::path lone_vector_file(const fs::path& root, const std::string& given) {
  for (const fs::path& named : {fs::path(given), root / given}) {
    if (has_vector_extension(given) && fs::is_regular_file(named)) return named;
  }
  Names found;
  for (const auto& entry : fs::directory_iterator(root)) {
    if (given.empty() && has_vector_extension(entry.path())) found.push_back(entry.path());
  }
  return found.size() == 1 && usual_folder(root, kMaskFolders).empty() ? found[0] : "";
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
    const fs::path inner = image_folder_in(folder);
    Part& part = parts.emplace_back(Part{inner.empty() ? folder : inner, folder, split_named(word)});
    for (const fs::path& masks : {usual_folder(root, {"annot"}, word), usual_folder(root, kMaskFolders, word + "_"),
                                  usual_folder(folder, kMaskFolders)}) {
      if (!masks.empty()) part.masks = masks;
    }
  }
  return parts;
}

std::vector<Part> parts_of(const MaskFolders& folders) {
  const fs::path usual = folders.images.empty() ? image_folder_in(folders.root) : "";
  if (folders.images.empty() && folders.masks.empty() && usual.empty()) {
    if (std::vector<Part> parts = parts_by_split(folders.root); !parts.empty()) return parts;
  }
  const fs::path images = usual.empty() ? find_folder(folders.root, folders.images, kImageFolders, "--images") : usual;
  const fs::path shapes = lone_vector_file(folders.root, folders.masks);
  std::vector<Part> parts{{images,
                           shapes.empty() ? find_folder(folders.root, folders.masks, kMaskFolders, "--masks") : shapes,
                           Split::None}};
  const Part test{usual_folder(folders.root, {"imagests"}), usual_folder(folders.root, {"labelsts"}), Split::Test};
  if (!usual.empty() && !test.images.empty() && !test.masks.empty()) parts.push_back(test);
  return parts;
}

/// By path below their folder, without the extension.
using Files = std::map<std::string, std::string>;

Files files_by_name(const fs::path& folder, const Names& skipped, bool with_shapes) {
  if (!fs::is_directory(folder)) return {{"", folder}};
  Files files;
  for (const std::string& path : images_under(folder, skipped, with_shapes ? has_vector_extension : nullptr)) {
    const auto [earlier, is_new] = files.emplace(without_extension(fs::path(path).lexically_relative(folder)), path);
    if (!is_new) throw InputError("{} and {} have one name. Remove or rename one of them.", earlier->second, path);
  }
  return files;
}

/// If no image has a mask's name, but each mask's begins those of some, as in case_0000 and case_0001, these are the
/// files of one image. Returns their endings, and leaves the first of each under the mask's name.
Names join_band_files(Files& images, const Files& masks) {
  Files by_stem;
  for (const auto& [name, mask] : masks) by_stem.emplace(without_mask_suffix(name), mask);
  std::set<std::string> endings;
  for (const auto& [name, image] : images) {
    if (masks.contains(name) || by_stem.contains(name)) return {};
    for (size_t cut = name.size(); cut > 0 && (cut = name.find_last_of("_-.", cut - 1)) != std::string::npos;) {
      if (!by_stem.contains(name.substr(0, cut))) continue;
      endings.insert(name.substr(cut));
      break;
    }
  }
  if (endings.empty()) return {};
  Files joined;
  for (const auto& [name, image] : images) {
    const auto ending =
        std::ranges::find_if(endings, [&name = name](const std::string& own) { return name.ends_with(own); });
    const std::string stem = name.substr(0, name.size() - (ending == endings.end() ? 0 : ending->size()));
    for (const std::string& other : endings) {
      if (ending != endings.end() && !images.contains(stem + other))
        throw InputError(
            "{} is one of the files {} of its image, but there is none that ends in {}. Add it, or give each image a "
            "mask of its own name.",
            image, join({endings.begin(), endings.end()}, 12), other);
    }
    joined.emplace(stem, image);
  }
  images = std::move(joined);
  return {endings.begin(), endings.end()};
}

void share_lone_shapes(const Files& images, Files& masks) {
  if (masks.size() != 1 || !has_vector_extension(masks.begin()->second) ||
      images.contains(without_mask_suffix(masks.begin()->first)))
    return;
  const std::string shapes = masks.extract(masks.begin()).mapped();
  log_info("{} is taken to hold all shapes of all {} images.", shapes, images.size());
  for (const auto& [name, image] : images) masks[name] = shapes;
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
  void note_band_files(const Part& part, Names endings) {
    const Names times = folders_by_time(fs::absolute(part.images).parent_path());
    if (endings.empty() && !times.empty() && part.images.filename().string() + "/" == times[0]) endings = times;
    if (!found.pairs.empty() && endings != found.band_files)
      throw InputError("the images in {} are made of other files ({}) than the rest ({})", part.images.string(),
                       join(endings), join(found.band_files));
    if (found.pairs.empty() && endings.size() > 1)
      log_info("Each image is made of the files {}, in this order.", join(endings, 20));
    found.band_files = endings;
  }

  void add(const Part& part) {
    auto images = files_by_name(
        part.images, part.masks.parent_path() == part.images ? Names{part.masks.filename()} : Names(), false);
    const bool together = fs::equivalent(part.images, part.masks);
    auto masks = together ? images : files_by_name(part.masks, {}, true);
    const auto has_suffix = [](const auto& file) { return without_mask_suffix(file.first) != file.first; };
    if (together) {
      std::erase_if(images, has_suffix);
      std::erase_if(masks, std::not_fn(has_suffix));
    }
    note_band_files(part, join_band_files(images, masks));
    share_lone_shapes(images, masks);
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

bool has_image_folder(const MaskFolders& folders) {
  return !folders.images.empty() ||
         (!image_folder_in(folders.root).empty() && !usual_folder(folders.root, kMaskFolders).empty()) ||
         !parts_by_split(folders.root).empty();
}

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

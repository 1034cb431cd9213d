#include <algorithm>

#include <dyseg/engine/jobs/init/lists.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {

namespace fs = std::filesystem;

void refuse_to_replace(const OutputFolder& files, const fs::path& path) {
  if (fs::exists(fs::symlink_status(path)) && !files.is_own(path))
    throw InputError("{} exists, and is not as dyseg init wrote it. Move it away to make a new one.", path.string());
}

InitLists::InitLists(const InitOptions& options, const OutputFolder& files)
    : options_(options), files_(files), folder_(options.folder) {
  for (const char* name :
       {"train.txt", "train_list.txt", "val.txt", "val_list.txt", "valid.txt", "test.txt", "test_list.txt"}) {
    if (fs::exists(folder_ / name))
      own_names_.emplace(split_named(std::string(name, std::string_view(name).find_first_of("._"))), name);
  }
  if (std::ranges::all_of(own_names_, [&](const auto& list) { return files.is_own(folder_ / list.second); }))
    own_names_.clear();
  const MaskFolders folders{options.folder, options.images, options.masks, options.encoding};
  if (!own_names_.contains(Split::Train) || has_image_folder(folders)) found = find_pairs(folders);
  if (!own_names_.empty()) read_own_lists();
}

void InitLists::read_own_lists() {
  std::vector<SplitPair> by_name = std::exchange(found.pairs, {});
  std::set<std::string> images;
  std::vector<std::string> names;
  for (const auto& [side, name] : own_names_) {
    const Listing listing = read_list_file(folder_ / name, folder_, Labels::Required, " ", options_.encoding);
    for (const std::string& warning : listing.warnings) log_warning("{}", warning);
    listing.require_complete();
    names.push_back(name);
    for (const FilePair& files : listing.pairs) {
      found.pairs.push_back({files, side});
      images.insert(listed(file_of(files.image)));
      own_lines_[side] += fmt::format("{} {}\n", listed(files.image), listed(files.label));
    }
  }
  std::erase_if(by_name, [&](const SplitPair& pair) { return images.contains(listed(pair.files.image)); });
  std::erase_if(found.unlabeled, [&](const std::string& image) { return images.contains(listed(image)); });
  const bool lists_all = own_names_.contains(Split::Train);
  if (!lists_all) found.pairs.insert(found.pairs.end(), by_name.begin(), by_name.end());
  log_info("The folder's own lists say which pairs lie where: {}.{}", join(names),
           lists_all && !by_name.empty() ? fmt::format(" {} other pairs are in none, and are left out.", by_name.size())
                                         : "");
}

std::string InitLists::listed(const std::string& file) const {
  std::string name = relative_to(file, folder_);
  if (!is_one_line_of_utf8(name)) throw InputError("{}: {}.", file, kUnlistableName);
  return name;
}

/// Lists are UTF-8, which a byte order mark must say if the config names another encoding.
void InitLists::write_list(const std::string& name, const std::string& lines) const {
  const bool is_ascii = std::ranges::all_of(lines, [](unsigned char letter) { return letter < 128; });
  const bool reads_as_it_is =
      options_.encoding.empty() || (is_ascii && !lower_case(options_.encoding).starts_with("utf"));
  write_file(folder_ / name, reads_as_it_is ? lines : "\xef\xbb\xbf" + lines);
}

std::string InitLists::new_name(Split side, size_t fold, size_t folds) const {
  if (folds > 1 && side != Split::Test) return fmt::format("folds/{}_{}.txt", name_of(side), fold + 1);
  return fmt::format("{}{}.txt", own_names_.empty() ? "" : "init_", name_of(side));
}

std::vector<ListNames> InitLists::write(const std::vector<InspectedPairs>& folds) {
  std::vector<ListNames> names(folds.size());
  std::map<std::string, std::string> contents;
  for (size_t fold = 0; fold < folds.size(); ++fold) {
    std::map<Split, std::string> lists;
    for (const InspectedPair& pair : folds[fold]) {
      if (pair.split != Split::None)
        lists[pair.split] += fmt::format("{} {}\n", listed(pair.files.image), listed(pair.files.label));
    }
    for (const auto& [side, lines] : lists) {
      const bool is_the_users = own_names_.contains(side) && own_lines_[side] == lines;
      const std::string& name = names[fold][side] =
          is_the_users ? own_names_[side] : new_name(side, fold, folds.size());
      if (!is_the_users) contents[name] = lines;
    }
  }
  if (!found.unlabeled.empty() && fs::exists(folder_ / "unlabeled.txt") && !files_.is_own(folder_ / "unlabeled.txt")) {
    log_warning("{} exists, so the images without a mask are not listed there.", (folder_ / "unlabeled.txt").string());
    found.unlabeled.clear();
  }
  for (const std::string& image : found.unlabeled) contents["unlabeled.txt"] += listed(image) + "\n";
  for (const auto& [name, lines] : contents) refuse_to_replace(files_, folder_ / name);
  for (const auto& [name, lines] : contents) write_list(name, lines);
  if (!found.unlabeled.empty())
    log_info("{} lists {} images without a mask. The config's last lines can switch them on.",
             (folder_ / "unlabeled.txt").string(), found.unlabeled.size());
  return names;
}

}  // namespace dyseg

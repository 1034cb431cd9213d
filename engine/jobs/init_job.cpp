#include <filesystem>
#include <numeric>
#include <set>

#include <dyseg/data/datasets/list_file.h>
#include <dyseg/data/datasets/text_file.h>
#include <dyseg/data/images/image_file.h>
#include <dyseg/data/images/label_file.h>
#include <dyseg/engine/jobs/init_job.h>
#include <dyseg/framework/random.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

namespace fs = std::filesystem;

struct Pair {
  FilePair files;
  Size2 size;
  int bands;
  std::set<StoredLabel> labels;
};

fs::path find_folder(const fs::path& root, const std::string& given, const std::vector<std::string>& usual,
                     const char* flag) {
  for (const fs::path& named : {fs::path(given), root / given}) {
    if (!given.empty() && fs::is_directory(named)) return named;
  }
  if (!given.empty()) throw InputError("{}: there is no folder '{}'", flag, given);
  for (const std::string& name : usual) {
    for (const auto& entry : fs::directory_iterator(root)) {
      if (entry.is_directory() && lower_case(entry.path().filename().string()) == name) return entry.path();
    }
  }
  throw InputError("{} has no folder named {}. Name one with {}.", root.string(), join(usual), flag);
}

/// By path below the folder, without the extension.
std::map<std::string, std::string> files_by_name(const fs::path& folder) {
  std::map<std::string, std::string> files;
  for (const std::string& path : images_under(folder)) {
    const auto [earlier, is_new] = files.emplace(fs::path(path).lexically_relative(folder).replace_extension(), path);
    if (!is_new) throw InputError("{} and {} have one name. Remove or rename one of them.", earlier->second, path);
  }
  return files;
}

std::vector<FilePair> pair_by_name(const InitOptions& options) {
  const auto images = files_by_name(
      find_folder(options.folder, options.images, {"images", "image", "imgs", "img", "jpegimages"}, "--images"));
  auto masks = files_by_name(find_folder(options.folder, options.masks,
                                         {"labels", "label", "masks", "mask", "annotations", "segmentationclass", "gt"},
                                         "--masks"));
  std::vector<FilePair> pairs;
  std::vector<std::string> orphans;
  for (const auto& [name, image] : images) {
    const size_t before = pairs.size();
    for (const std::string suffix : {"", "_mask", "_label", "_gt", "_seg", "_L"}) {
      const bool free = pairs.size() == before && (suffix.empty() || !images.contains(name + suffix));
      if (free && masks.contains(name + suffix)) pairs.push_back({image, masks.extract(name + suffix).mapped()});
    }
    if (pairs.size() == before) orphans.push_back(image);
  }
  if (!orphans.empty()) log_warning("{} images have no mask, and are left out: {}.", orphans.size(), join(orphans, 10));
  orphans.clear();
  for (const auto& [name, mask] : masks) orphans.push_back(mask);
  if (!orphans.empty()) log_warning("{} masks have no image, and are left out: {}.", orphans.size(), join(orphans, 10));
  if (pairs.size() < 2)
    throw InputError("{}: {} pairs of an image and a mask with its name; a split needs two", options.folder,
                     pairs.size());
  return pairs;
}

std::vector<Pair> inspect(const std::vector<FilePair>& all) {
  const LabelCoding as_stored;
  std::vector<Pair> pairs;
  std::vector<std::string> faults;
  for (const FilePair& files : all) {
    try {
      const RasterReader image(files.image);
      const int bands = CV_MAT_CN(image.stored().header.type) - (image.stored().alpha == Decoder::Alpha::None ? 0 : 1);
      LabelReader mask(files.label, as_stored);
      for (int64_t row = 0; row < mask.size().height; ++row) mask.next(1);
      Pair& pair = pairs.emplace_back(Pair{files, image.size(), image.stored().header.palette.empty() ? bands : 3, {}});
      for (const auto& [stored, tally] : mask.census()) pair.labels.insert(stored);
    } catch (const DataFault& fault) {
      faults.emplace_back(fault.what());
    }
  }
  if (!faults.empty()) throw InputError("{} files cannot be used:\n  {}", faults.size(), join(faults, 20));
  return pairs;
}

enum class Side { Undecided, Train, Val };

/// Rarest class first, each gets an image on both sides. The rest fall by lot.
std::vector<Side> split_pairs(const std::vector<Pair>& pairs, const InitOptions& options) {
  std::vector<size_t> order(pairs.size());
  std::iota(order.begin(), order.end(), 0);
  RandomStream(RandomKey(options.seed)).shuffle(order);
  std::map<StoredLabel, std::vector<size_t>> by_label;
  for (const size_t i : order) {
    for (const StoredLabel label : pairs[i].labels) by_label[label].push_back(i);
  }
  std::vector<std::pair<StoredLabel, std::vector<size_t>>> rarest(by_label.begin(), by_label.end());
  std::stable_sort(rarest.begin(), rarest.end(),
                   [](const auto& a, const auto& b) { return a.second.size() < b.second.size(); });

  std::vector<Side> sides(pairs.size(), Side::Undecided);
  for (const auto& [label, holders] : rarest) {
    const auto first_on = [&, &holders = holders](Side side) {
      return std::find_if(holders.begin(), holders.end(), [&](size_t i) { return sides[i] == side; });
    };
    for (const Side side : {Side::Train, Side::Val}) {
      if (first_on(side) == holders.end() && first_on(Side::Undecided) != holders.end())
        sides[*first_on(Side::Undecided)] = side;
    }
    if (first_on(Side::Val) == holders.end())
      log_warning("Label {} is in too few masks to be validated.", label.to_string());
  }
  int64_t missing = std::max<int64_t>(1, std::ssize(pairs) * options.val_percent / 100) -
                    std::count(sides.begin(), sides.end(), Side::Val);
  for (const size_t i : order) {
    if (sides[i] == Side::Undecided) sides[i] = missing-- > 0 ? Side::Val : Side::Train;
  }
  if (std::count(sides.begin(), sides.end(), Side::Val) == 0) sides[order.back()] = Side::Val;
  return sides;
}

/// The lines of a data set that say what its labels mean.
std::string coding_lines(const std::vector<Pair>& pairs, const fs::path& folder) {
  constexpr uint32_t kIgnored = 255;
  std::set<StoredLabel> labels;
  for (const Pair& pair : pairs) labels.insert(pair.labels.begin(), pair.labels.end());
  if (labels.size() < 2 || labels.size() > kIgnored) {
    throw InputError(
        "the masks hold {} distinct values; dyseg init takes from 2 to {}. Are they blank, or anti-aliased?",
        labels.size(), kIgnored);
  }
  const size_t named = fs::exists(folder / "class_names.txt") ? read_lines(folder / "class_names.txt").size() : 0;
  std::vector<StoredLabel> classes(labels.begin(), labels.end());
  // Beside small ids, 255 marks pixels to ignore. In 0/255 or 0/128/255 masks it is a class.
  const size_t others = labels.size() - labels.count({kIgnored});
  const bool marks_ignored = classes.back().code == kIgnored && (others > 1 || named > 2) &&
                             classes[others - 1].code < std::max(named, 2 * others);
  if (marks_ignored) classes.pop_back();
  if (classes.back().code < std::max(named, 2 * classes.size()))
    return fmt::format("  num_classes: {}\n", std::max<size_t>(named, classes.back().code + 1));
  return fmt::format("  num_classes: {}\n  {}  # From what the masks store to class ids.\n", classes.size(),
                     propose_label_map(classes, {}));
}

std::string config_text(const std::vector<Pair>& pairs, int64_t train_count, const fs::path& folder) {
  std::vector<Size2> sizes;
  int bands = 1;
  for (const Pair& pair : pairs) {
    sizes.push_back(pair.size);
    bands = std::max(bands, pair.bands);
  }
  std::sort(sizes.begin(), sizes.end());
  const Size2 typical = sizes[sizes.size() / 2];
  const auto crop_side = [](int64_t side) { return std::clamp<int64_t>(side / 32 * 32, 32, 384); };
  const std::string shared =
      fmt::format("  type: Dataset\n  dataset_root: {}\n{}{}", json_quoted(fs::canonical(folder)),
                  coding_lines(pairs, folder), bands == 3 ? "" : fmt::format("  img_channels: {}\n", bands));
  return fmt::format(R"(# Written by dyseg init. `dyseg list` shows every component and option.
batch_size: {0}
iters: 2000

model:
  type: PSPNet
  # Small enough for a CPU. On a GPU, try ResNet50_vd at output_stride 8, and pp_out_channels 1024.
  backbone: {{type: ResNet18_vd, output_stride: 16}}
  pp_out_channels: 128

loss:
  types: [{{type: CrossEntropyLoss, weight: auto}}]  # Rare classes count for more.
  coef: [1, 0.4]

optimizer: {{type: sgd, momentum: 0.9, weight_decay: 4.0e-5}}
lr_scheduler: {{type: PolynomialDecay, learning_rate: 0.02}}

train_dataset:
{1}  train_path: {4}
  transforms:
    - {{type: ResizeStepScaling, min_scale_factor: 0.75, max_scale_factor: 1.25}}
    - {{type: RandomPaddingCrop, crop_size: [{2}, {3}]}}  # Width, height.
    - {{type: RandomHorizontalFlip}}
    - {{type: RandomDistort, brightness_range: 0.3, contrast_range: 0.3, saturation_range: 0.3, hue_prob: 0}}
    - {{type: Normalize}}

val_dataset:
{1}  val_path: {5}
  transforms:
    - {{type: Normalize}}
)",
                     std::min<int64_t>(train_count, 4), shared, crop_side(typical.width), crop_side(typical.height),
                     json_quoted(fs::canonical(folder) / "train.txt"), json_quoted(fs::canonical(folder) / "val.txt"));
}

}  // namespace

void init_job(const InitOptions& options) {
  const fs::path folder = options.folder;
  if (!fs::is_directory(folder)) throw InputError("{}: there is no such folder", options.folder);
  if (options.val_percent > 90) throw InputError("--val_percent takes at most 90");
  for (const char* name : {"train.txt", "val.txt", "config.yml"}) {
    if (fs::exists(folder / name))
      throw InputError("{} exists. Move it away to make a new one.", (folder / name).string());
  }
  const std::vector<Pair> pairs = inspect(pair_by_name(options));
  const std::vector<Side> sides = split_pairs(pairs, options);
  const int64_t train_count = std::count(sides.begin(), sides.end(), Side::Train);
  const std::string config = config_text(pairs, train_count, folder);
  const auto below_folder = [&](const std::string& path) {
    return fs::absolute(path)
        .lexically_normal()
        .lexically_proximate(fs::absolute(folder / ".").lexically_normal())
        .string();
  };
  std::map<Side, std::string> lists;
  for (size_t i = 0; i < pairs.size(); ++i)
    lists[sides[i]] += below_folder(pairs[i].files.image) + " " + below_folder(pairs[i].files.label) + "\n";
  write_file(folder / "train.txt", lists[Side::Train]);
  write_file(folder / "val.txt", lists[Side::Val]);
  write_file(folder / "config.yml", config);
  log_info("{} pairs to train on and {} to validate. Next: dyseg train --config {} --do_eval", train_count,
           std::ssize(pairs) - train_count, (folder / "config.yml").string());
}

}  // namespace dyseg

#include <algorithm>
#include <filesystem>

#include <fmt/ranges.h>

#include <dyseg/data/check/inspection.h>
#include <dyseg/data/datasets/folders.h>
#include <dyseg/engine/jobs.h>
#include <dyseg/engine/jobs/presets.h>
#include <dyseg/engine/weights/hub.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/output_folder.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

namespace fs = std::filesystem;

/// The lines of a data set that say what its labels mean.
std::string label_lines(const MaskFindings& masks, const ClassTable& table) {
  const LabelCoding& coding = masks.coding;
  std::string lines = fmt::format("  num_classes: {}\n", coding.num_classes);
  if (!masks.class_names.empty()) lines += fmt::format("  class_names: $CONFIG_DIR/{}\n", table.path);
  if (coding.in_alpha) lines += "  label_band: alpha\n";
  if (coding.threshold) lines += fmt::format("  label_threshold: {}\n", *coding.threshold);
  std::vector<std::string> entries;
  entries.reserve(coding.map.size());
  for (const auto& [stored, id] : coding.map) entries.push_back(fmt::format("{}: {}", stored.to_string(), id));
  if (!entries.empty())
    lines += fmt::format("  label_map: {{{}}}  # From what the masks store to class ids.\n", join(entries));
  return lines;
}

std::string image_lines(const ImageCoding& coding) {
  std::string lines = coding.channels == 3 ? "" : fmt::format("  img_channels: {}\n", coding.channels);
  std::vector<std::string> bands(coding.range.low.size());
  for (size_t c = 0; c < bands.size(); ++c)
    bands[c] =
        fmt::format("[{}, {}]", static_cast<float>(coding.range.low[c]), static_cast<float>(coding.range.high[c]));
  if (!bands.empty())
    lines += fmt::format("  value_range: [{}]  # Where each band has 99.8% of its values.\n", join(bands));
  return lines;
}

Preset preset_for(const std::string& preset, const std::vector<InspectedPair>& pairs, const LabelCoding& coding) {
  std::vector<Size2> sizes(pairs.size());
  std::ranges::transform(pairs, sizes.begin(), &InspectedPair::size);
  std::sort(sizes.begin(), sizes.end());
  const PresetFacts facts{sizes[sizes.size() / 2], std::ranges::count(pairs, Split::Train, &InspectedPair::split),
                          thin_class_width(pairs, coding)};
  Preset chosen = choose_preset(preset, facts);
  try {
    fetch_weights(Value::text(chosen.weights));
  } catch (const Cancelled&) {
    throw;
  } catch (const Error& error) {
    log_warning("The weights of {} could not be fetched, so {}. The cause: {}", chosen.weights,
                preset.empty() ? "the config starts from random ones, which learn far less" : "train will try again",
                error.what());
    if (preset.empty()) return preset_from_scratch(facts);
  }
  return chosen;
}

std::string unlabeled_lines(const Preset& chosen, size_t count) {
  if (count == 0) return "";
  return fmt::format(R"(
# {} images have no mask. Train without them first: in short runs on CamVid they gained two points of mIoU at most,
# and took about three times as long. To learn from them too, remove the marks of the next lines.
# semi_supervised:
#   type: WeakToStrong
#   unlabeled_dataset: {{train_path: $CONFIG_DIR/unlabeled.txt}}
{})",
                     count, chosen.unlabeled);
}

std::string config_text(const Preset& chosen, const std::string& data_lines, const Normalization& statistics,
                        bool has_test) {
  const std::string measured = statistics.mean.empty()
                                   ? ""
                                   : fmt::format(", mean: [{:.3f}], std: [{:.3f}]", fmt::join(statistics.mean, ", "),
                                                 fmt::join(statistics.deviation, ", "));
  return fmt::format(
      R"(# Written by dyseg init. `dyseg list` shows every component and option.
{0}
train_dataset:
{1}  train_path: $CONFIG_DIR/train.txt
  transforms:
    - {{type: ResizeStepScaling, min_scale_factor: 0.75, max_scale_factor: 1.25}}
    - {{type: RandomPaddingCrop, crop_size: [{2}, {3}]}}  # Width, height.
    - {{type: RandomHorizontalFlip}}
    - {{type: RandomDistort, brightness_range: 0.3, contrast_range: 0.3, saturation_range: 0.3, hue_prob: 0}}
    - {{type: Normalize{4}}}

val_dataset:
{1}  val_path: $CONFIG_DIR/val.txt
{5}  transforms:
    - {{type: Normalize{4}}}
)",
      chosen.text, fmt::format("  type: Dataset\n  dataset_root: $CONFIG_DIR  # This file's folder.\n{}", data_lines),
      chosen.crop.width, chosen.crop.height, measured,
      has_test ? "  test_path: $CONFIG_DIR/test.txt  # Scored by: dyseg eval --opts val_dataset.mode=test\n" : "");
}

void refuse_to_replace(const OutputFolder& files, const fs::path& path) {
  if (fs::exists(fs::symlink_status(path)) && !files.is_own(path))
    throw InputError("{} exists, and is not as dyseg init wrote it. Move it away to make a new one.", path.string());
}

/// A file as a list in `folder` names it.
std::string listed(const std::string& file, const fs::path& folder) {
  std::string name = relative_to(file, folder);
  if (!is_one_line_of_utf8(name)) throw InputError("{}: {}.", file, kUnlistableName);
  return name;
}

/// Lists are UTF-8, which a byte order mark must say if the config names another encoding.
void write_list(const fs::path& path, const std::string& lines, const InitOptions& options) {
  const bool is_ascii = std::ranges::all_of(lines, [](unsigned char letter) { return letter < 128; });
  const bool reads_as_it_is =
      options.encoding.empty() || (is_ascii && !lower_case(options.encoding).starts_with("utf"));
  write_file(path, reads_as_it_is ? lines : "\xef\xbb\xbf" + lines);
}

/// Returns how many it has listed.
size_t list_unlabeled(const std::vector<std::string>& images, const OutputFolder& files, const InitOptions& options) {
  if (images.empty()) return 0;
  const fs::path list = fs::path(options.folder) / "unlabeled.txt";
  if (fs::exists(list) && !files.is_own(list)) {
    log_warning("{} exists, so the images without a mask are not listed there.", list.string());
    return 0;
  }
  std::string lines;
  for (const std::string& image : images) lines += listed(image, options.folder) + "\n";
  write_list(list, lines, options);
  log_info("{} lists {} images without a mask. The config's last lines can switch them on.", list.string(),
           images.size());
  return images.size();
}

}  // namespace

InitResult init_dataset(const InitOptions& options) {
  const fs::path folder = options.folder;
  if (!fs::is_directory(folder)) throw InputError("{}: there is no such folder", options.folder);
  if (options.val_percent < 1 || options.val_percent > 90)
    throw InputError("--val_percent takes at most 90, and at least 1");
  const std::string preset = lower_case(options.preset);
  if (!preset.empty() && preset != "fast" && preset != "accurate")
    throw InputError("--preset takes fast or accurate, not '{}'", options.preset);
  check_encoding(options.encoding);
  const OutputFolder files(folder);
  for (const char* name : {"train.txt", "val.txt", "config.yml"}) refuse_to_replace(files, folder / name);
  std::vector<InspectedPair> pairs;
  FoundPairs found = find_pairs({options.folder, options.images, options.masks, options.encoding});
  pairs.reserve(found.pairs.size());
  for (SplitPair& pair : found.pairs) pairs.push_back({std::move(pair.files), pair.split});
  if (pairs.size() < 2)
    throw InputError("{}: {} pairs of an image and a mask with its name; a split needs two", options.folder,
                     pairs.size());
  ClassTable table = ClassTable::find(folder, {options.encoding});
  const MaskFindings masks = inspect_masks(pairs, table, options.threshold);
  const ImageFindings images = inspect_images(pairs);
  split_pairs(pairs, options.val_percent, RandomKey(options.seed));
  const Preset chosen = preset_for(preset, pairs, masks.coding);

  std::map<Split, std::string> lists;
  for (const InspectedPair& pair : pairs)
    lists[pair.split] += fmt::format("{} {}\n", listed(pair.files.image, folder), listed(pair.files.label, folder));
  if (lists.contains(Split::Test)) refuse_to_replace(files, folder / "test.txt");
  for (const auto& [side, lines] : lists) write_list(folder / fmt::format("{}.txt", name_of(side)), lines, options);
  const size_t unlabeled = list_unlabeled(found.unlabeled, files, options);
  if (!table.path.empty()) table.path = relative_to(table.path, folder);
  const std::string encoding =
      options.encoding.empty() ? "" : fmt::format("  encoding: {}\n", json_quoted(options.encoding));
  write_file(folder / "config.yml",
             config_text(chosen, encoding + label_lines(masks, table) + image_lines(images.coding), images.statistics,
                         lists.contains(Split::Test)) +
                 unlabeled_lines(chosen, unlabeled));
  if (preset.empty())
    log_info("The model is PSPNet. --preset accurate would choose DINOv2, and --preset fast a lighter one.");
  const auto count_on = [&](Split side) { return std::ranges::count(pairs, side, &InspectedPair::split); };
  log_info("{} pairs to train on and {} to validate{}. Next: dyseg train --config {} --do_eval", count_on(Split::Train),
           count_on(Split::Val),
           count_on(Split::Test) == 0 ? "" : fmt::format("; {} are kept for testing", count_on(Split::Test)),
           shell_word(folder / "config.yml"));
  return {folder / "config.yml", count_on(Split::Train), count_on(Split::Val), count_on(Split::Test),
          static_cast<int64_t>(unlabeled)};
}

}  // namespace dyseg

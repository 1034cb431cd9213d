#include <dyseg/engine/jobs/init/config_text.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

std::string quoted_list(std::vector<std::string> texts) {
  std::ranges::transform(texts, texts.begin(), json_quoted);
  return fmt::format("[{}]", join(texts));
}

/// The lines of a data set that say what its labels mean.
std::string label_lines(const MaskFindings& masks, const std::string& table) {
  const LabelCoding& coding = masks.coding;
  std::string lines = fmt::format("  num_classes: {}\n", coding.num_classes);
  if (!masks.class_names.empty())
    lines += fmt::format("  class_names: {}\n",
                         masks.names_are_in_table ? "$CONFIG_DIR/" + table : quoted_list(masks.class_names));
  if (coding.numbers_objects)
    lines += "  label_objects: true  # The masks number their objects, so the model also learns where those touch.\n";
  if (!coding.shapes.field.empty()) lines += fmt::format("  label_field: {}\n", json_quoted(coding.shapes.field));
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

std::string unlabeled_lines(const Recipe& chosen, size_t count) {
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

std::string form_lines(const ImageFindings& images) {
  const ImageForm& form = images.coding.form;
  std::string lines;
  if (!form.band_files.empty())
    lines += fmt::format("  band_files: {}  # The files of one image. The lists name the first.\n",
                         quoted_list(form.band_files));
  if (form.standardizes) lines += "  standardize: true  # Each volume has a brightness of its own.\n";
  if (images.know_their_anatomy)
    lines += fmt::format("  slice_plane: {}  # Across the thickest step, if one stands out.\n", name_of(form.plane));
  if (images.are_volumes) {
    lines +=
        fmt::format("  neighbor_slices: {}  # {}\n", images.neighbors,
                    images.anisotropy == 0 ? "The files do not say how far apart the slices lie."
                                           : fmt::format("The slices lie {:.3g} pixels apart.", images.anisotropy));
  }
  return lines;
}

std::string fold_lines(const std::vector<ListNames>& lists) {
  if (lists.size() == 1) return "";
  std::string lines = "\nfolds:  # Each is trained in turn, and together they are an ensemble.\n";
  for (const ListNames& names : lists)
    lines += fmt::format("  - {{train_path: $CONFIG_DIR/{}, val_path: $CONFIG_DIR/{}}}\n", names.at(Split::Train),
                         names.at(Split::Val));
  return lines;
}

}  // namespace

std::string ConfigText::with(const RunLength& length) const {
  const ListNames& first = lists[0];
  const std::string data =
      "  type: Dataset\n  dataset_root: $CONFIG_DIR  # This file's folder.\n" +
      (options.encoding.empty() ? "" : fmt::format("  encoding: {}\n", json_quoted(options.encoding))) +
      label_lines(facts.masks, class_table) + image_lines(facts.images.coding) + form_lines(facts.images);
  const std::string test =
      first.contains(Split::Test)
          ? fmt::format("  test_path: $CONFIG_DIR/{}  # Scored by: dyseg eval --opts val_dataset.mode=test\n",
                        first.at(Split::Test))
          : "";
  const std::string reason =
      options.minutes ? fmt::format("As many as fitted into {} minutes", *options.minutes)
                      : fmt::format("It grows with the root of the labelled area: here {} images", facts.pictures);
  return fmt::format(R"(# Written by dyseg init. `dyseg list` shows every component and option.
batch_size: {}  # {} pixels a step.
iters: {}  # {}.
do_eval: true
save_interval: {}  # So that validating takes about a tenth of the time.

{}{}
train_dataset:
{}  train_path: $CONFIG_DIR/{}
{}  transforms:
{}
val_dataset:
{}  val_path: $CONFIG_DIR/{}
{}  transforms:
{}{}{})",
                     recipe.batch_size, recipe.batch_size * recipe.crop.area(), length.iterations, reason,
                     length.interval, recipe.model,
                     recipe.test_config.empty() ? "" : "\ntest_config:\n" + recipe.test_config, data,
                     first.at(Split::Train), recipe.sampling, recipe.train_transforms, data, first.at(Split::Val), test,
                     recipe.val_transforms, fold_lines(lists), unlabeled_lines(recipe, unlabeled));
}

}  // namespace dyseg

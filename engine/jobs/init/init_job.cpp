#include <algorithm>
#include <filesystem>

#include <dyseg/engine/jobs/init/config_text.h>
#include <dyseg/engine/jobs/job.h>
#include <dyseg/engine/weights/hub.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

namespace fs = std::filesystem;

void check_options(const InitOptions& options) {
  constexpr double kMostMinutes = 1e6;
  if (!fs::is_directory(options.folder)) throw InputError("{}: there is no such folder", options.folder);
  if (options.val_percent < 1 || options.val_percent > 90)
    throw InputError("--val_percent takes at most 90, and at least 1");
  if (options.folds < 1 || options.folds > kMostFolds)
    throw InputError("--folds takes at most {}, and at least 1", kMostFolds);
  if (options.minutes && !(*options.minutes > 0 && *options.minutes <= kMostMinutes))
    throw InputError("--minutes takes more than 0, and at most {}", kMostMinutes);
  if (const std::string preset = lower_case(options.preset);
      !preset.empty() && preset != "fast" && preset != "accurate")
    throw InputError("--preset takes fast or accurate, not '{}'", options.preset);
  check_encoding(options.encoding);
}

Recipe recipe_for(const std::string& preset, const RecipeFacts& facts) {
  Recipe chosen(Recipe::kind_for(preset, facts), facts);
  try {
    if (!chosen.weights.empty()) fetch_weights(Value::text(chosen.weights));
  } catch (const Cancelled&) {
    throw;
  } catch (const Error& error) {
    log_warning("The weights of {} could not be fetched, so {}. The cause: {}", chosen.weights,
                preset.empty() ? "the config starts from random ones, which learn far less" : "train will try again",
                error.what());
    if (!preset.empty()) return chosen;
    chosen = Recipe(Recipe::Kind::UNet, facts);
    chosen.summary = "a U-Net, which needs no pretrained weights";
  }
  return chosen;
}

/// Of one fold, by timing the config that lies in the folder.
RunLength measured_length(const InitOptions& options, const std::string& config, const InspectedPairs& pairs,
                          const RunLength& usual) {
  constexpr double kShortestTiming = 0.25, kLongestTiming = 20, kTimingForAMinute = 2;
  JobOptions job = running_job() == nullptr ? JobOptions() : *running_job();
  job.config = config;
  job.device = options.device;
  job.threads = options.threads;
  Size2 size;
  double area = 0;
  for (const InspectedPair& pair : pairs) {
    if (pair.split != Split::Val) continue;
    size = pair.size;
    area += static_cast<double>(std::ssize(pair.pictures) * size.area());
  }
  const auto minutes =
      options.minutes ? std::optional(*options.minutes / static_cast<double>(options.folds)) : std::nullopt;
  try {
    const double seconds = std::clamp(kTimingForAMinute * options.minutes.value_or(0), kShortestTiming, kLongestTiming);
    return RunLength::of(usual.iterations, Pace::of(job, size, area, seconds), minutes);
  } catch (const InputError& error) {
    if (minutes) throw;
    log_warning("The config's job could not be timed: {}", error.what());
    return usual;
  }
}

std::string duration_text(double minutes) {
  if (std::isnan(minutes)) return "";
  return " It will take " +
         (minutes < 1.5   ? fmt::format("about {:.0f} seconds", 60 * minutes)
          : minutes < 180 ? fmt::format("about {:.0f} minutes", minutes)
                          : fmt::format("about {:.0f} hours", minutes / 60)) +
         " here, which --minutes sets.";
}

}  // namespace

InitResult init_dataset(const InitOptions& options) {
  check_options(options);
  const fs::path folder = options.folder;
  const std::string config = folder / "config.yml";
  const OutputFolder files(folder);
  refuse_to_replace(files, config);
  InitLists lists(options, files);
  InspectedPairs pairs;
  pairs.reserve(lists.found.pairs.size());
  for (SplitPair& pair : lists.found.pairs) pairs.push_back({std::move(pair.files), pair.split});
  if (pairs.empty()) throw InputError("{}: there are 0 pairs of an image and a mask with its name", options.folder);

  const ClassTable table = ClassTable::find(folder, {options.encoding});
  ImageFindings images = inspect_headers(pairs, lists.found.band_files);
  const MaskFindings masks = inspect_masks(pairs, {table, options.threshold, options.label_field});
  inspect_pixels(pairs, images);
  const std::vector<InspectedPairs> folds =
      split_pairs(std::move(pairs), {options.val_percent, options.folds, RandomKey(options.seed),
                                     std::max<int64_t>(images.neighbors, 1), masks.coding});
  const RecipeFacts facts(folds[0], images, masks, choose_device(options.device).device != Device::cpu());
  const Recipe recipe = recipe_for(lower_case(options.preset), facts);

  const ConfigText text{options,
                        facts,
                        recipe,
                        lists.write(folds),
                        table.path.empty() ? "" : relative_to(table.path, folder),
                        lists.found.unlabeled.size()};
  const RunLength usual{recipe.iterations, recipe.iterations / 4, NAN};
  write_file(config, text.with(usual));
  const RunLength length = measured_length(options, config, folds[0], usual);
  write_file(config, text.with(length));

  const auto count_on = [&](Split side) { return std::ranges::count(folds[0], side, &InspectedPair::split); };
  const double minutes = length.minutes * static_cast<double>(options.folds);
  log_info("The model is {}. It trains for {} steps{}.{}", recipe.summary, length.iterations,
           options.folds == 1 ? "" : fmt::format(" in each of {} folds", options.folds), duration_text(minutes));
  if (images.are_volumes) log_info("Training has {} slices.", facts.pictures);
  log_info("{} pairs to train on and {} to validate{}{}. Next: dyseg train --config {}", count_on(Split::Train),
           count_on(Split::Val),
           count_on(Split::None) == 0 ? "" : fmt::format(", with {} as a gap between them", count_on(Split::None)),
           count_on(Split::Test) == 0 ? "" : fmt::format("; {} are kept for testing", count_on(Split::Test)),
           shell_word(config));
  return {
      config, count_on(Split::Train), count_on(Split::Val), count_on(Split::Test), std::ssize(lists.found.unlabeled),
      minutes};
}

}  // namespace dyseg

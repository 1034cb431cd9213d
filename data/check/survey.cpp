#include <cmath>
#include <filesystem>
#include <numeric>
#include <span>

#include <dyseg/data/check/survey.h>
#include <dyseg/data/check/survey_cache.h>
#include <dyseg/data/datasets/class_table.h>
#include <dyseg/data/images/image_file.h>
#include <dyseg/data/loading/prefetcher.h>
#include <dyseg/framework/backend/memory_limit.h>
#include <dyseg/framework/support/output_folder.h>

namespace dyseg {
namespace {

constexpr size_t kMostLabelsProposed = 256;

struct Finding {
  uint64_t key = 0;
  PairSummary summary = {};
  std::vector<DataFault> faults = {};
  bool decoded = false, image_lacks_data = false;
  std::vector<std::string> image_remarks = {}, label_remarks = {};
};

/// Calls take(rows) with the height of each band of a file. A decoder that holds much, as that of a progressive JPEG
/// does, runs alone.
template <class Reader, class Take>
void read_in_bands(const Reader& reader, size_t bytes, size_t pixel_bytes, const Take& take) {
  constexpr size_t kMuch = size_t{8} << 20;
  static std::mutex one_at_a_time;
  const RasterReader& raster = reader.raster();
  std::unique_lock lock(one_at_a_time, std::defer_lock);
  std::optional<HostReservation> reservation;
  if (bytes > kMuch) {
    lock.lock();
    const MemoryOutlook outlook(Device::cpu(), {0, bytes});
    if (!outlook.fits())
      throw DataFault(fault::kUnreadable, fmt::format("{}: it cannot be read in bands, and needs {}", raster.path(),
                                                      outlook.least_limits()));
    reservation.emplace(bytes);
  }
  const int64_t band = std::max<int64_t>(1, (1 << 18) / (reader.size().width * static_cast<int64_t>(pixel_bytes)));
  for (int64_t top = 0; top < reader.size().height; top += band) take(std::min(band, reader.size().height - top));
}

void inspect_image(const Dataset& dataset, int64_t index, Finding& finding) {
  PairSummary& summary = finding.summary;
  ImageReader image = dataset.open_image(index);
  summary.size = image.size();
  summary.decoder_bytes = image.working_bytes();
  summary.pixel_bytes = image.pixel_bytes();
  // Volumes begin with blank slices, and scenes have blank corners.
  bool is_blank_part = file_of(image.raster().path()) != image.raster().path();
  read_in_bands(image, summary.decoder_bytes, summary.pixel_bytes, [&](int64_t count) {
    const cv::Mat rows = image.next(count);
    is_blank_part =
        is_blank_part && std::equal(rows.data + rows.elemSize(), rows.data + rows.total() * rows.elemSize(), rows.data);
    summary.scale_use.add(rows, image.missing());
    finding.image_lacks_data = finding.image_lacks_data || !image.missing().empty();
    summary.content = hash_rows(summary.content, rows);
  });
  if (is_blank_part) summary.content = 0;
  finding.image_remarks = image.remarks();
}

void inspect_label(const Dataset& dataset, int64_t index, Finding& finding) {
  PairSummary& summary = finding.summary;
  LabelReader label(dataset.files(index).label, dataset.facts().coding, dataset.files(index).image, summary.size);
  const LabelLayout& layout = *dataset.facts().coding.layout;
  const size_t stored_bytes = size_t{1} * layout.stored_planes() * CV_ELEM_SIZE(label.raster().stored().header.type);
  summary.decoder_bytes += label.raster().working_bytes();
  summary.pixel_bytes += layout.decoding_bytes() + stored_bytes;
  std::vector<int64_t> by_channel(layout.channels());
  std::optional<ImageReader> image;
  if (finding.image_lacks_data && finding.faults.empty() && label.size() == summary.size)
    image = dataset.open_image(index);
  read_in_bands(label, label.raster().working_bytes() + (image ? image->working_bytes() : 0), stored_bytes,
                [&](int64_t count) {
                  layout.count_band(label.next(count, image ? image->next_missing(count) : cv::Mat()), by_channel);
                });
  for (const auto& [stored, tally] : label.census()) {
    const uint32_t id = tally.id.value_or(UINT16_MAX);
    layout.count_value({stored.code, id, tally.pixels}, by_channel, summary.counts);
    if (id >= dataset.facts().coding.num_classes || id == dataset.facts().ignore_index) continue;
    for (const cv::Point spot : tally.spots.places)
      summary.spots.push_back({id, spot.x % to_cv(label.size()).width, spot.y});
  }
  summary.missing_pixels = label.missing_pixels();
  summary.lumps = ObjectNumbers::lumps_in(label);
  finding.label_remarks = label.remarks();
  label.require_valid();
}

void compare_files(const Dataset& dataset, int64_t index, Finding& finding) {
  const PairSummary& summary = finding.summary;
  if (summary.size.area() == 0 || (summary.counts.empty() && summary.missing_pixels == 0)) return;
  dataset.open_label(index, summary.size);
  dataset.require_same_place(index);
}

/// Each inspection runs whatever the others found, so that one pass reports every fault.
void inspect(const Dataset& dataset, int64_t index, Finding& finding) {
  finding.decoded = true;
  for (const auto inspection : {inspect_image, inspect_label, compare_files}) {
    try {
      inspection(dataset, index, finding);
    } catch (const DataFault& fault) {
      finding.faults.push_back(fault);
    }
    if (dataset.files(index).label.empty()) return;
  }
}

/// Of the image file's size and the classes' pixels, on which no decoder has a say.
uint32_t mark_of(const FilePair& files, const PairSummary& summary) {
  std::map<uint32_t, int64_t> by_class;
  for (const auto& [stored, id, pixels] : summary.counts) by_class[id] += pixels;
  std::error_code ignored;
  FileSum sum;
  sum.add(std::to_string(std::filesystem::file_size(file_of(files.image), ignored)));
  for (const auto& [id, pixels] : by_class) sum.add(fmt::format(" {}:{}", id, pixels));
  return sum.crc;
}

void add_for_sampling(SamplingFacts& sampling, const PairSummary& summary, const Dataset& dataset, int64_t index) {
  if (dataset.facts().samples_by_area) sampling.sizes.push_back(summary.size);
  const cv::Size size = to_cv(summary.size);
  for (const auto& [id, x, y] : summary.spots)
    sampling.add_spot(id, {index, cv::Point2d((x + 0.5) / size.width, (y + 0.5) / size.height)});
}

/// Each slice of a damaged volume has the same faults.
void add_faults(Survey& survey, const Finding& finding) {
  const auto latest = std::span(survey.faults).last(std::min(survey.faults.size(), finding.faults.size()));
  const auto text = [](const DataFault& fault) { return fault.finding(); };
  if (!std::ranges::equal(latest, finding.faults, {}, text, text))
    survey.faults.insert(survey.faults.end(), finding.faults.begin(), finding.faults.end());
}

void add(Survey& survey, const Finding& finding, const Dataset& dataset, int64_t index) {
  const PairSummary& summary = finding.summary;
  add_faults(survey, finding);
  add_for_sampling(survey.sampling, summary, dataset, index);
  survey.decoded += finding.decoded ? 1 : 0;
  survey.scale_use.add(summary.scale_use);
  survey.missing_pixels += summary.missing_pixels;
  std::set<uint32_t> classes;
  for (const auto& [stored, id, pixels] : summary.counts) {
    if (survey.stored_labels.size() <= kMostLabelsProposed) survey.stored_labels.insert({stored});
    if (id < survey.class_pixels.size()) classes.insert(id);
    (id < survey.class_pixels.size() ? survey.class_pixels[id] : survey.ignored_pixels) += pixels;
  }
  for (const uint32_t id : classes) ++survey.class_images[id];
  if (!finding.faults.empty()) return;
  survey.object_numbers.add({classes.begin(), classes.end()}, summary.lumps);
  ++survey.sizes[summary.size];
  if (summary.content != 0) survey.index_by_content.emplace(summary.content, index);
  survey.largest_read_bytes = std::max(
      survey.largest_read_bytes, summary.decoder_bytes + dataset.pixels_read_of(summary.size) * summary.pixel_bytes);
}

void conclude(Survey& survey, const Dataset& dataset) {
  const DatasetFacts& facts = dataset.facts();
  if (facts.ignores_a_class()) {
    survey.ignored_pixels += std::exchange(survey.class_pixels[facts.ignore_index], 0);
    survey.class_images[facts.ignore_index] = 0;
  }
  // Of overlapping classes, the spots are those of no and yes.
  for (auto& [id, own] : survey.sampling.classes)
    own.pixels = facts.coding.layout->channels() == 1 ? survey.class_pixels[id] : 2 - id;
  if (const auto finding = survey.object_numbers.finding();
      finding && only_counts(facts.class_names) && !facts.accepts_object_numbers)
    survey.faults.emplace_back(fault::kObjectNumbers,
                               fmt::format("{} and the others: {}", dataset.files(0).label, *finding));
  const auto found = [&](const FaultKind& kind) {
    return std::any_of(survey.faults.begin(), survey.faults.end(),
                       [&](const DataFault& fault) { return &fault.kind() == &kind; });
  };
  const auto classes =
      std::count_if(survey.class_pixels.begin(), survey.class_pixels.end(), [](int64_t pixels) { return pixels > 0; });
  if (classes < std::min<int64_t>(2, facts.num_classes) && survey.ignored_pixels > 0 && !found(fault::kStrayValue) &&
      !found(fault::kBlended)) {
    survey.faults.emplace_back(
        fault::kNothingToLearn,
        fmt::format("{} and the other labels hold {} besides ignore_index {}, which is on {} pixels",
                    dataset.files(0).label, classes == 0 ? "nothing" : "only one class", facts.ignore_index,
                    survey.ignored_pixels));
  }
  if (found(fault::kBlended) || survey.stored_labels.size() > kMostLabelsProposed ||
      (!found(fault::kStrayValue) && !found(fault::kNothingToLearn)))
    return;
  survey.advice = fmt::format(
      "The labels hold {} distinct values. If each stands for a class, add this to both data sets, and check "
      "num_classes:\n    {}",
      survey.stored_labels.size(),
      propose_label_map({survey.stored_labels.begin(), survey.stored_labels.end()}, facts.coding));
}

}  // namespace

std::vector<double> Survey::class_weights() const {
  const auto total = static_cast<double>(std::accumulate(class_pixels.begin(), class_pixels.end(), int64_t{0}));
  std::vector<double> weights;
  weights.reserve(class_pixels.size());
  // Rounded as they are printed, so that pasting them changes nothing.
  for (const int64_t pixels : class_pixels)
    weights.push_back(std::round(1000 / std::log(1.02 + static_cast<double>(pixels) / std::max(total, 1.0))) / 1000);
  return weights;
}

Survey survey_dataset(const Dataset& dataset, const SurveyOptions& options) {
  Survey survey;
  survey.class_pixels.resize(dataset.facts().num_classes);
  survey.class_images.resize(dataset.facts().num_classes);
  for (const std::string& entry : dataset.listing().faults) survey.faults.emplace_back(fault::kListing, entry);
  SurveyCache cache(dataset);
  if (options.trusts_earlier) cache.load();
  Prefetcher<Finding> findings(0, dataset.size(), thread_count(), [&](int64_t index) {
    Finding finding{cache.key_of(dataset.files(index))};
    if (const PairSummary* known = cache.find(finding.key)) {
      finding.summary = *known;
    } else {
      inspect(dataset, index, finding);
    }
    return finding;
  });
  for (int64_t index = 0; index < dataset.size(); ++index) {
    const Finding finding = findings.next();
    add(survey, finding, dataset, index);
    survey.marks.push_back(mark_of(dataset.files(index), finding.summary));
    survey.remarks.add(finding.image_remarks, file_of(dataset.files(index).image));
    survey.remarks.add(finding.label_remarks, file_of(dataset.files(index).label));
    if (finding.faults.empty() && finding.image_remarks.empty() && finding.label_remarks.empty())
      cache.keep(finding.key, finding.summary);
    if (options.progress) options.progress(index + 1);
  }
  if (survey.decoded > 0) cache.save();
  conclude(survey, dataset);
  return survey;
}

}  // namespace dyseg

#include <algorithm>
#include <cstring>

#include <opencv2/core.hpp>

#include <dyseg/engine/eval/cases.h>
#include <dyseg/framework/ranks/ranks.h>

namespace dyseg {
namespace {

int64_t depth_of(const Dataset& dataset, int64_t index) {
  return dataset.case_starts()[index + 1] - dataset.case_starts()[index];
}

struct Ratio {
  void add(double part, double whole = 1) {
    if (std::isnan(part)) return;
    parts += part;
    wholes += whole;
  }
  double value() const { return parts / wholes; }

  double parts = 0, wholes = 0;
};

}  // namespace

CaseCounts::CaseCounts(const Dataset& dataset, int64_t index, Size2 size, const std::optional<ShapeScoring>& shapes)
    : dataset_(dataset), index_(index), counts_(3 * dataset.facts().num_classes) {
  if (!shapes) return;
  const auto blank = [&] {
    return MaskVolume(depth_of(dataset, index), size, dataset.facts().coding.layout->channels());
  };
  masks_.emplace(Masks{blank(), blank(), dataset.open_image(dataset.case_starts()[index]).raster().spacing(), *shapes});
}

size_t CaseCounts::bytes_for_shapes(const Dataset& dataset, int64_t index, Size2 size) {
  const int64_t depth = depth_of(dataset, index);
  return 2 * MaskVolume::bytes_for(depth, size, dataset.facts().coding.layout->channels()) +
         depth * size.area() * MaskVolume::kWorkingBytes;
}

void CaseCounts::add_masks(int64_t picture, const Box& box, const cv::Mat& label, const cv::Mat& prediction) const {
  if (!masks_) return;
  const int64_t slice = picture - dataset_.case_starts()[index_];
  cv::Mat kept = masks_->prediction.window(slice, box);
  label.copyTo(masks_->label.window(slice, box));
  prediction.copyTo(kept);
  const auto ignored = static_cast<double>(dataset_.facts().ignore_index);
  kept.reshape(1).setTo(ignored, label.reshape(1) == ignored);
}

void CaseCounts::add_counts(const std::vector<int64_t>& by_class) {
  std::ranges::transform(counts_, by_class, counts_.begin(), std::plus());
}

void CaseCounts::finish(std::vector<CaseScores>& all) const {
  const int64_t classes = dataset_.facts().num_classes;
  for (int64_t id = 0; id < classes; ++id) {
    const auto count = [&](int64_t row) { return static_cast<double>(counts_[row * classes + id]); };
    if (count(0) + count(1) == 0) continue;
    all.push_back({static_cast<double>(index_), static_cast<double>(id), count(0), count(1), count(2)});
    if (masks_) add_shape_scores(*masks_, all.back());
  }
}

void CaseCounts::add_shape_scores(const Masks& masks, CaseScores& scores) const {
  const auto id = static_cast<int64_t>(scores.class_id);
  const auto& [tolerance, contact_class] = masks.scoring;
  const bool is_background = id == 0 && dataset_.facts().coding.layout->can_renumber();
  if (id == contact_class || (is_background && (contact_class || dataset_.facts().num_classes == 2))) return;
  const Spacing& spacing = masks.spacing;
  const auto label = masks.label.marks_of(id, id == 1 ? contact_class : std::nullopt);
  const auto prediction = masks.prediction.marks_of(id, id == 1 ? contact_class : std::nullopt);
  const double longest_side = std::max({spacing.x, spacing.y, label.depth > 1 ? spacing.z : 0});
  const SurfaceScores surfaces = SurfaceScores::of(label, prediction, spacing, tolerance.value_or(longest_side));
  const NumberedObjects labelled(label);
  const NumberedObjects predicted(prediction);
  scores.hd95 = surfaces.hd95;
  scores.surface_dice = surfaces.dice;
  scores.labelled_objects = labelled.count;
  scores.predicted_objects = predicted.count;
  scores.matched_objects = static_cast<double>(count_matches(labelled, predicted));
}

std::vector<CaseScores> cases_of_all_ranks(const std::vector<CaseScores>& own) {
  std::vector<CaseScores> all;
  for (const std::string& bytes :
       from_all_ranks({reinterpret_cast<const char*>(own.data()), own.size() * sizeof(CaseScores)})) {
    for (size_t at = 0; at < bytes.size(); at += sizeof(CaseScores))
      std::memcpy(static_cast<void*>(&all.emplace_back()), &bytes[at], sizeof(CaseScores));
  }
  std::ranges::stable_sort(all, {}, &CaseScores::case_index);
  return all;
}

std::string name_of_case(const Dataset& dataset, int64_t index) {
  const std::string& first = dataset.files(dataset.case_starts()[index]).image;
  FilePart part = FilePart::parse(first);
  if (!part.slices) return first;
  part.slices->end = part.slices->first + depth_of(dataset, index);
  const auto stack = stack_of(first, dataset.facts().image_coding());
  if (stack && stack->count() == depth_of(dataset, index)) part = {part.file, {}, part.x, part.y};
  return part.name();
}

double Metrics::mean_by_image(double (CaseScores::*score)() const) const {
  std::map<double, Ratio> by_case;
  for (const CaseScores& own : cases) by_case[own.case_index].add((own.*score)());
  Ratio mean;
  for (const auto& [index, own] : by_case) mean.add(own.value());
  return mean.value();
}

std::map<std::string, std::vector<double>> Metrics::class_means_by_image() const {
  std::map<std::string, std::vector<Ratio>> ratios;
  for (const CaseScores& own : cases) {
    const auto of = [&](const char* key) -> Ratio& {
      return ratios.try_emplace(key, classes.size()).first->second[static_cast<size_t>(own.class_id)];
    };
    of("class_iou_by_image").add(own.iou());
    of("class_dice_by_image").add(own.dice());
    if (!has_shape_scores) continue;
    of("class_hd95").add(own.hd95);
    of("class_surface_dice").add(own.surface_dice);
    of("class_object_precision").add(own.matched_objects, own.predicted_objects);
    of("class_object_recall").add(own.matched_objects, own.labelled_objects);
  }
  std::map<std::string, std::vector<double>> means;
  for (const auto& [key, by_class] : ratios)
    std::ranges::transform(by_class, std::back_inserter(means[key]), &Ratio::value);
  return means;
}

}  // namespace dyseg

// Metrics as text and as JSON.
#include <algorithm>

#include <nlohmann/json.hpp>

#include <dyseg/engine/eval/metrics.h>
#include <dyseg/framework/support/log.h>

namespace dyseg {
namespace {

using Json = nlohmann::ordered_json;
using Score = double ClassMetrics::*;

std::string as_array(const std::vector<ClassMetrics>& classes, Score score) {
  std::string text;
  for (const ClassMetrics& c : classes) text += c.present ? fmt::format(" {:.4f}", c.*score) : " nan";
  return "[" + text.substr(1) + "]";
}

std::string as_table(const Metrics& metrics) {
  size_t width = 5;
  for (const ClassMetrics& c : metrics.classes) width = std::max(width, c.name.size());
  const auto row = [&](const auto& name, const auto& iou, const auto& precision, const auto& recall,
                       const auto& pixels) {
    return fmt::format("\n  {:<{}}  {:>6}  {:>9}  {:>6}  {:>12}", name, width, iou, precision, recall, pixels);
  };
  auto means = metrics.class_means_by_image();
  std::vector<std::pair<std::string, std::vector<double>>> columns;
  for (const auto& [key, title] : {std::pair("class_dice_by_image", "Dice by image"),
                                   {"class_hd95", "    HD95"},
                                   {"class_surface_dice", "surface Dice"},
                                   {"class_object_precision", "object precision"},
                                   {"class_object_recall", "object recall"}}) {
    if (means.contains(key)) columns.emplace_back(title, means[key]);
  }
  std::string table = row("class", "IoU", "precision", "recall", "pixels");
  for (const auto& [title, scores] : columns) table += "  " + title;
  for (size_t id = 0; id < metrics.classes.size(); ++id) {
    const ClassMetrics& c = metrics.classes[id];
    const auto cell = [&](double score) {
      return c.present && !std::isnan(score) ? fmt::format("{:.4f}", score) : "n/a";
    };
    table += row(c.name, cell(c.iou), cell(c.precision), cell(c.recall), c.labelled_pixels);
    for (const auto& [title, scores] : columns) table += fmt::format("  {:>{}}", cell(scores[id]), title.size());
  }
  return table;
}

}  // namespace

double Metrics::miou_of_labelled() const {
  double total = 0;
  for (const ClassMetrics& c : classes) total += c.iou;
  return total / static_cast<double>(
                     std::ranges::count_if(classes, [](const ClassMetrics& c) { return c.labelled_pixels > 0; }));
}

void Metrics::log() const {
  log_info("[EVAL] #Images: {} mIoU: {:.4f} Acc: {:.4f} Kappa: {:.4f} Dice: {:.4f}{}", images, miou, accuracy, kappa,
           dice, auc_roc ? fmt::format(" Auc_roc: {:.4f}", *auc_roc) : "");
  for (const auto& [name, score] : of_task) log_info("[EVAL] {}: {:.4f}", name, score);
  log_info("[EVAL] Class IoU: \n{}", as_array(classes, &ClassMetrics::iou));
  log_info("[EVAL] Class Precision: \n{}", as_array(classes, &ClassMetrics::precision));
  log_info("[EVAL] Class Recall: \n{}", as_array(classes, &ClassMetrics::recall));
  log_info("[EVAL] By class:{}", as_table(*this));
  if (!cases.empty())
    log_info("[EVAL] As the mean over images and volumes: mIoU {:.4f}, Dice {:.4f}.", mean_by_image(&CaseScores::iou),
             mean_by_image(&CaseScores::dice));
  if (const auto count = std::ranges::count_if(
          cases, [](const CaseScores& own) { return own.surface_dice == 0 && std::isnan(own.hd95); }))
    log_info(
        "[EVAL] HD95 leaves out the {} times that a class is only labelled or only predicted. Their surface Dice is 0.",
        count);
  if (is_tuned_on_these)
    log_info("[EVAL] The model's thresholds were tuned on these images, so the scores flatter a little.");
  if (std::ranges::any_of(classes, [](const ClassMetrics& c) { return c.labelled_pixels == 0; }))
    log_info("[EVAL] Mean IoU of the classes that have labels: {:.4f}", miou_of_labelled());
  if (const auto absent = std::count_if(classes.begin(), classes.end(), [](const auto& c) { return !c.present; })) {
    log_info("[EVAL] Left out of the means, as neither labelled nor predicted: {} of {} classes.", absent,
             classes.size());
  }
}

std::string Metrics::to_json(int indent) const {
  Json json{{"images", images}, {"miou", miou}, {"acc", accuracy},
            {"kappa", kappa},   {"dice", dice}, {"miou_labelled", miou_of_labelled()}};
  if (auc_roc) json["auc_roc"] = *auc_roc;
  if (!of_task.empty()) json["task"] = of_task;
  for (const ClassMetrics& c : classes) {
    const auto score = [&](double value) { return c.present ? Json(value) : Json(); };
    json["class_names"].push_back(c.name);
    json["class_iou"].push_back(score(c.iou));
    json["class_precision"].push_back(score(c.precision));
    json["class_recall"].push_back(score(c.recall));
    json["class_pixels"].push_back(c.labelled_pixels);
  }
  if (!cases.empty()) {
    json["miou_by_image"] = mean_by_image(&CaseScores::iou);
    json["dice_by_image"] = mean_by_image(&CaseScores::dice);
  }
  for (const auto& [key, means] : class_means_by_image()) json[key] = means;
  if (is_tuned_on_these) json["thresholds_tuned_on_these"] = true;
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace dyseg

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <numeric>

#include <nlohmann/json.hpp>

#include <dyseg/engine/report/html.h>
#include <dyseg/engine/report/page.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/support/log.h>

namespace dyseg {

namespace {

constexpr const char* kReportStyle = R"(
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1c2330; --faint: #667085; --line: #e3e6ec }
@media (prefers-color-scheme: dark) {
  :root { --page: #12151b; --card: #1b2029; --ink: #e7eaf0; --faint: #98a2b3; --line: #2d3442 }
}
body { margin: 0; background: var(--page); color: var(--ink); font: 14px/1.45 system-ui, sans-serif }
main { max-width: 1180px; margin: auto; padding: 28px 20px 48px; font-variant-numeric: tabular-nums }
h1 { margin: 0; font-size: 26px }
h2 { margin: 32px 0 0; font-size: 18px }
p { margin: 2px 0 12px; color: var(--faint); overflow-wrap: anywhere }
i { display: inline-block; width: 10px; height: 10px; margin-right: 6px; border-radius: 3px }
figure { margin: 0 }
figcaption { color: var(--faint); overflow-wrap: anywhere }
figcaption b { margin-right: auto; padding-right: 10px; color: var(--ink) }
.card, .case { padding: 14px 16px; border: 1px solid var(--line); border-radius: 10px; background: var(--card) }
.card { overflow-x: auto }
.card figcaption { display: flex; flex-wrap: wrap; gap: 0 14px }
.tiles, .charts, .cases, .case { display: grid; gap: 14px }
.tiles { grid-template-columns: repeat(auto-fit, minmax(130px, 1fr)); margin-top: 20px; color: var(--faint) }
.tiles b { display: block; font-size: 26px; color: var(--ink) }
.charts { grid-template-columns: repeat(auto-fill, minmax(min(420px, 100%), 1fr)) }
svg { display: block; margin-top: 8px }
svg text { fill: var(--faint); font-size: 11px }
polyline { fill: none; stroke-width: 1.8; stroke-linejoin: round }
.grid { stroke: var(--line) }
.pair { display: flex; flex-wrap: wrap; gap: 0 14px }
.pair section { display: flex; flex: 1 1 auto; flex-direction: column; min-width: 0 }
.pair .card { flex: 1 }
table { border-collapse: collapse }
th { color: var(--faint); font-weight: 500 }
.classes { width: 100%; text-align: right; white-space: nowrap }
.classes td, .classes th { padding: 6px 8px }
.classes td { border-top: 1px solid var(--line) }
.classes tr > :first-child { text-align: left }
.bar { width: 100px }
.bar div { height: 8px; border-radius: 4px; background: #2f6fde }
.confusion { margin: auto; font-size: 12px }
.confusion th { padding: 0 8px; text-align: right; white-space: nowrap }
.confusion tr:first-child th { padding: 0 0 6px; text-align: center; vertical-align: bottom }
.confusion span { display: inline-block; writing-mode: vertical-rl; rotate: 180deg }
.confusion td { min-width: 30px; height: 26px; border: 1px solid var(--line); text-align: center }
.case { grid-template-columns: repeat(4, 1fr); gap: 8px; color: var(--faint); font-size: 12px }
.case figcaption { grid-column: 1 / -1; font-size: 14px }
.case img { display: block; width: 100%; margin-bottom: 3px; border-radius: 6px; outline: 1px solid var(--line) }
)";

using History = std::map<std::string, Curve>;

/// Each number in metrics.jsonl, by its key.
History read_history(const std::string& folder, const std::string& kind) {
  History history;
  std::ifstream file(folder.empty() ? "" : folder + "/" + kMetricsFileName);
  for (std::string line; std::getline(file, line);) {
    const auto record = nlohmann::json::parse(line, nullptr, false);
    if (!record.contains("kind") || record["kind"] != kind || !record.contains("iter") || !record["iter"].is_number())
      continue;
    for (const auto& [key, value] : record.items()) {
      if (value.is_number())
        history.try_emplace(key, Curve{key, {}}).first->second.points.push_back({record["iter"], value});
    }
  }
  return history;
}

std::string charts(const std::string& folder) {
  constexpr double kMibPerByte = 1.0 / (1 << 20);
  History train = read_history(folder, "train");
  History eval = read_history(folder, "eval");
  const auto take = [](History& history, const char* key, const char* name, double scale = 1) {
    Curve curve{name, std::move(history[key].points)};
    history.erase(key);
    for (Curve::Point& point : curve.points) point.value *= scale;
    return curve;
  };
  std::string html = chart("Loss", {take(train, "loss", "last")});
  html += chart("Validation, %", {take(eval, "miou", "mIoU", 100), take(eval, "acc", "accuracy", 100)});
  html += chart("Learning rate", {take(train, "lr", "last")});
  html += chart("Memory, MiB", {take(train, "resident_bytes", "resident", kMibPerByte),
                                take(train, "peak_tensor_bytes", "tensors' peak", kMibPerByte)});
  for (const char* key : {"iter", "epoch", "batch_cost", "reader_cost"}) train.erase(key);
  for (auto& [key, curve] : train) html += chart(key, {{"last", curve.points}});  // A semi-supervised method's figures.
  return html;
}

std::string headline(const Metrics& metrics) {
  const auto tile = [](const char* name, const std::string& figure) {
    return fmt::format(R"(<div class="card"><b>{}</b>{}</div>)", figure, name);
  };
  const auto percent = [](double share) { return fmt::format("{:.1f}%", 100 * share); };
  return fmt::format(R"(<div class="tiles">{}{}{}{}{}</div>)", tile("mIoU", percent(metrics.miou)),
                     tile("pixel accuracy", percent(metrics.accuracy)), tile("Dice", percent(metrics.dice)),
                     tile("kappa", fmt::format("{:.3f}", metrics.kappa)),
                     tile("images", std::to_string(metrics.images)));
}

std::string class_table(const Metrics& metrics) {
  const Palette palette = class_palette(std::ssize(metrics.classes));
  double total = 0;
  for (const ClassMetrics& c : metrics.classes) total += static_cast<double>(c.labelled_pixels);
  std::string html = R"(<table class="classes"><tr><th>Class<th>IoU<th><th>Precision<th>Recall<th>Of the labels)";
  for (size_t id = 0; id < metrics.classes.size(); ++id) {
    const ClassMetrics& c = metrics.classes[id];
    const auto cell = [&](double share) { return c.present ? fmt::format("{:.1f}", 100 * share) : "n/a"; };
    html += fmt::format(
        R"(<tr><td><i style="background:#{:02x}{:02x}{:02x}"></i>{}<td>{}<td class="bar"><div style="width:{:.1f}%"></div>)"
        "<td>{}<td>{}<td>{:.2f}\n",
        palette[id][0], palette[id][1], palette[id][2], html_escaped(c.name), cell(c.iou), 100 * c.iou,
        cell(c.precision), cell(c.recall), 100 * static_cast<double>(c.labelled_pixels) / total);
  }
  return html + "</table>";
}

/// Of many classes, those with the most labels.
std::vector<size_t> classes_to_show(const std::vector<ClassMetrics>& classes) {
  constexpr size_t kMost = 30;
  std::vector<size_t> ids(paired_classes(std::ssize(classes)));
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::stable_sort(ids, {}, [&](size_t id) { return -classes[id].labelled_pixels; });
  ids.resize(std::min(ids.size(), kMost));
  std::ranges::sort(ids);
  return ids;
}

std::string confusion_table(const Metrics& metrics) {
  if (metrics.confusion.empty()) return "";
  const std::vector<size_t> ids = classes_to_show(metrics.classes);
  const size_t paired = paired_classes(std::ssize(metrics.classes));
  std::string html = R"(<table class="confusion"><tr><th>)";
  for (const size_t id : ids) html += fmt::format("<th><span>{}</span>", html_escaped(metrics.classes[id].name));
  for (const size_t label : ids) {
    html += "\n<tr><th>" + html_escaped(metrics.classes[label].name);
    for (const size_t prediction : ids) {
      const int64_t pixels = metrics.confusion[label * paired + prediction];
      const double share =
          pixels == 0 ? 0 : static_cast<double>(pixels) / static_cast<double>(metrics.classes[label].labelled_pixels);
      html += fmt::format(R"html(<td title="{} pixels" style="background:rgb({}/{:.2f}){}">{})html", pixels,
                          label == prediction ? "47 111 222" : "214 40 57", share, share > 0.6 ? ";color:#fff" : "",
                          share < 0.005 ? "" : fmt::format("{:.0f}", 100 * share));
    }
  }
  html += "</table>";
  if (ids.size() < metrics.classes.size())
    html += fmt::format("<p>The {} classes with the most labels{}.</p>", ids.size(),
                        paired < metrics.classes.size() ? fmt::format(", among the first {}", paired) : "");
  return html;
}

std::string section(const char* title, const char* note, const char* kind, const std::string& content) {
  if (content.empty()) return "";
  return fmt::format("<section><h2>{}</h2><p>{}</p><div class=\"{}\">\n{}</div></section>\n", title, note, kind,
                     content);
}

std::string figures_of(const WorstImages& worst, const Metrics& metrics) {
  const auto panel = [](const char* title, const char* media_type, const std::string& bytes) {
    return fmt::format(R"(<div><img alt="{0}" src="{1}">{0}</div>)", title, data_url(media_type, bytes));
  };
  std::string html;
  for (const auto& [lowest_iou, wrong_share, weakest_class, index, name, pictures] : worst.entries()) {
    html += fmt::format(
        R"(<figure class="case"><figcaption><b>{}</b> {} has an IoU of {:.1f}, and {:.1f}% of the pixels are wrong</figcaption>{}{}{}{}</figure>)"
        "\n",
        html_escaped(name), html_escaped(metrics.classes[weakest_class].name), 100 * lowest_iou, 100 * wrong_share,
        panel("image", "image/jpeg", pictures.image), panel("label", "image/png", pictures.label),
        panel("prediction", "image/png", pictures.prediction), panel("error", "image/jpeg", pictures.errors));
  }
  return html;
}

std::string title_of(const ModelCard& card) {
  const Value& backbone = card.model["backbone"]["type"];
  return card.model["type"].as_text() + (backbone.is_null() ? "" : " on " + backbone.as_text());
}

}  // namespace

void write_report(const Report& report, const std::string& path) {
  std::string body = report.evaluation ? headline(report.evaluation->metrics) : "";
  if (report.evaluation && report.evaluation->metrics.is_tuned_on_these)
    body += "<p>The model's thresholds were tuned on these images.</p>";
  body += section("Training", "By iteration.", "charts", charts(report.run_folder));
  if (report.evaluation) {
    const Metrics& metrics = report.evaluation->metrics;
    body +=
        fmt::format(R"(<div class="pair">{}{}</div>)", section("By class", "In percent.", "card", class_table(metrics)),
                    section("Confusion", "What each row's labels were predicted as, in percent.", "card",
                            confusion_table(metrics)));
    body += section("Worst images", "By the lowest IoU of a class that they have. White labels are ignored.", "cases",
                    figures_of(report.evaluation->worst, metrics));
  }
  write_file(path, fmt::format(R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,"><title>{0}: {1}</title><style>{2}</style>
<main><h1>{0}</h1><p>{1}</p>
{3}</main></html>
)",
                               html_escaped(title_of(report.card)), html_escaped(report.subject), kReportStyle, body));
}

void refresh_report(const Report& report) {
  try {
    write_report(report, std::filesystem::path(report.run_folder) / kReportFileName);
  } catch (const std::exception& error) {
    log_warning("The report was not written: {}", error.what());
  }
}

}  // namespace dyseg

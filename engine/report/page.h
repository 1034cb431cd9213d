#pragma once

#include <optional>
#include <string>

#include <dyseg/engine/config/model_card.h>
#include <dyseg/engine/eval/evaluation.h>

namespace dyseg {

constexpr const char* kMetricsFileName = "metrics.jsonl";
constexpr const char* kReportFileName = "report.html";

struct Report {
  const ModelCard& card;
  std::string run_folder;  ///< Its metrics.jsonl gives the curves. May be empty.
  std::string subject;     ///< Which weights were scored.
  const std::optional<Evaluation>& evaluation;
};

/// One HTML file that has no script and loads nothing.
void write_report(const Report& report, const std::string& path);
/// The same into the run's folder. A failure is only a warning, since the scores and models are safe without it.
void refresh_report(const Report& report);

}  // namespace dyseg

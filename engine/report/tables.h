// Tables in CSV.
#pragma once

#include <dyseg/data/datasets/dataset.h>
#include <dyseg/engine/eval/metrics.h>

namespace dyseg {

/// Quoted as in RFC 4180. An apostrophe goes before a formula's sign wherever a cell could start, which is also after
/// the separators of other regions' spreadsheets.
std::string text_cell(const std::string& text);
/// Empty for NaN.
std::string number_cell(double number);

/// A row for each image or volume, and each class that it has.
void write_case_table(const std::string& path, const Dataset& dataset, const Metrics& metrics);

}  // namespace dyseg

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <utility>

#include <nlohmann/json.hpp>

#include <dyseg/data/datasets/class_table.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

constexpr size_t kMostClasses = 4096;

std::string file_name(const std::string& path) { return lower_case(std::filesystem::path(path).filename().string()); }

/// name:red,green,blue:parts:actions
void add_colored(ClassTable& table, const TextLine& line) {
  if (line.text.starts_with('#')) return;
  const std::vector<std::string> fields = split(line.text, ":");
  std::vector<uint32_t> levels;
  for (const std::string& level : split(fields.size() > 1 ? fields[1] : "", ",")) {
    const int64_t number = parse_integer(trim(level)).value_or(-1);
    if (number >= 0 && number <= 255) levels.push_back(number);
  }
  if (levels.size() != 3 || trim(fields[0]).empty())
    throw InputError("{}:{}: expected name:red,green,blue::, found '{:.80}'", table.path, line.number, line.text);
  const StoredLabel color = StoredLabel::of_color(levels[0], levels[1], levels[2]);
  if (const auto same = std::ranges::find(table.colors, color); same != table.colors.end()) {
    throw InputError(
        "{}:{}: '{}' has the colour of '{}', so the masks cannot tell them apart. Give each its own, and export again.",
        table.path, line.number, fields[0], table.names[same - table.colors.begin()]);
  }
  table.names.emplace_back(trim(fields[0]));
  table.colors.push_back(color);
}

/// id, name. The rows before the first are a heading.
void add_numbered(ClassTable& table, const TextLine& line) {
  const size_t cut = line.text.find_first_of(",;\t");
  std::vector<std::string> cells = cells_of(line.text, cut == std::string::npos ? ',' : line.text[cut]);
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  if (cells.empty()) return;
  const auto id = parse_number(cells[0]);
  if (!id && table.names.empty()) return;
  if (id != static_cast<double>(table.names.size()) || cells.size() != 2)
    throw InputError("{}:{}: expected two cells, {} and its name, found '{:.80}'", table.path, line.number,
                     table.names.size(), line.text);
  table.names.push_back(cells[1]);
}

nlohmann::json json_in(const std::vector<TextLine>& lines, const std::string& path) {
  constexpr size_t kMostBytes = 16 << 20;
  constexpr int kDeepest = 32;
  std::string text;
  int64_t last_line = 1;
  for (const TextLine& line : lines) {
    text.append(line.number - std::exchange(last_line, line.number),
                '\n');  // So that a message counts the lines right.
    text += line.text;
  }
  if (text.size() > kMostBytes) throw InputError("{}: it has {} bytes; the limit is {}", path, text.size(), kMostBytes);
  const auto within_depth = [&](int depth, auto /*event*/, auto& /*parsed*/) {
    if (depth > kDeepest) throw InputError("{}: it is nested more than {} levels deep", path, kDeepest);
    return true;
  };
  try {
    return nlohmann::json::parse(text, within_depth);
  } catch (const nlohmann::json::exception& error) {
    throw InputError("{}: it is not JSON. Correct it: {:.200}", path, error.what());
  }
}

/// nnU-Net's are {name: id}, and the Medical Decathlon's {id: name}.
void add_from_json(ClassTable& table, const std::vector<TextLine>& lines) {
  const nlohmann::json json = json_in(lines, table.path);
  if (!json.contains("labels") || !json["labels"].is_object())
    throw InputError(R"({}: expected JSON with "labels": {{"background": 0, ...}})", table.path);
  for (const auto& [key, value] : json["labels"].items()) {
    const bool is_by_id = value.is_string() && parse_integer(key);
    const double number = parse_number(is_by_id            ? key
                                       : value.is_string() ? value.get<std::string>()
                                                           : value.dump())
                              .value_or(-1);
    if (!(number >= 0 && number < kMostClasses && number == std::floor(number)))
      throw InputError(
          "{}: label '{:.40}' is {:.40}, not one id below {}. Give each value of the masks a name of its own.",
          table.path, key, value.dump(), kMostClasses);
    const auto id = static_cast<size_t>(number);
    table.names.resize(std::max<size_t>(table.names.size(), id + 1));
    if (!table.names[id].empty()) throw InputError("{}: two labels have the id {}", table.path, id);
    table.names[id] = is_by_id ? value.get<std::string>() : key;
  }
  for (size_t id = 0; id < table.names.size(); ++id) {
    if (table.names[id].empty()) table.names[id] = std::to_string(id);
  }
  if (table.names.empty() || table.names.back() != "ignore") return;
  table.names.pop_back();
  table.ignored = std::ssize(table.names);
}

}  // namespace

bool is_background_name(const std::string& name) {
  const std::string word = lower_case(name);
  return word == "background" || word == "_background_" || word == "__background__";
}

bool only_counts(const std::vector<std::string>& names) {
  return std::ranges::all_of(names, [](const std::string& name) { return parse_integer(name).has_value(); });
}

ClassTable ClassTable::parse(const std::vector<TextLine>& lines, const std::string& path) {
  ClassTable table{path};
  const std::string name = file_name(path);
  if (name == "dataset.json") {
    add_from_json(table, lines);
    return table;
  }
  const bool colored = name == "labelmap.txt" && std::ranges::any_of(lines, [](const TextLine& line) {
                         return line.text.find(':') != std::string::npos;
                       });
  for (const TextLine& line : lines) {
    if (colored) {
      add_colored(table, line);
    } else if (name == "_classes.csv") {
      add_numbered(table, line);
    } else if (!table.names.empty() || line.text != kIgnoredLabel) {
      table.names.push_back(line.text);
    }
    if (table.names.size() > kMostClasses)
      throw InputError("{}: it names more than {} classes, which is the limit", path, kMostClasses);
  }
  if (table.names.empty() && name == "_classes.csv")
    throw InputError("{}: no row starts with a class's id. Write them as: 0,background", path);
  return table;
}

ClassTable ClassTable::find(const std::string& folder, const TextOptions& options) {
  const std::filesystem::path root = folder;
  if (std::filesystem::exists(root / "imagesTr") && std::filesystem::exists(root / "dataset.json"))
    return read(root / "dataset.json", {});
  for (const char* name :
       {"class_names.txt", "labelmap.txt", "labels.txt", "classes.txt", "_classes.csv", "train/_classes.csv"}) {
    const std::string path = std::filesystem::path(folder) / name;
    if (!std::filesystem::is_regular_file(path)) continue;
    const std::vector<TextLine> lines = read_lines(path, options);
    if (lines.empty() || !has_image_extension(lines.back().text)) return parse(lines, path);  // Else it lists files.
  }
  return {};
}

std::map<StoredLabel, uint16_t> ClassTable::color_map() const {
  std::map<StoredLabel, uint16_t> map;
  for (const StoredLabel color : colors) map.emplace(color, map.size());
  return map;
}

std::optional<std::string> class_disagreement(const std::vector<std::string>& a, const std::string& a_is,
                                              const std::vector<std::string>& b, const std::string& b_is) {
  if (a == b || only_counts(a) || only_counts(b)) return std::nullopt;
  const auto [in_a, in_b] = std::ranges::mismatch(a, b);
  const auto quoted = [](auto name, auto end) {
    return name == end ? std::string("missing") : fmt::format("'{}'", *name);
  };
  return fmt::format("The classes disagree: class {} is {} in {}, but {} in {}. Make them the same, in the same order.",
                     in_a - a.begin(), quoted(in_a, a.end()), a_is, quoted(in_b, b.end()), b_is);
}

}  // namespace dyseg

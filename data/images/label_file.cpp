#include <algorithm>
#include <charconv>
#include <limits>

#include <dyseg/data/images/label_file.h>
#include <dyseg/data/images/overlapping.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

constexpr uint16_t kNoClass = 65535;

StoredLabel parse_key(const Value& entry) {
  const std::string& key = entry.key();
  uint32_t rgb = 0;
  if (key.size() == 7 && key[0] == '#' && std::from_chars(&key[1], key.data() + 7, rgb, 16).ptr == key.data() + 7) {
    return StoredLabel::of_color(rgb >> 16, rgb >> 8 & 255, rgb & 255);
  }
  const auto number = parse_integer(key);
  if (!number || *number < 0 || *number > 65535)
    entry.fail(R"(a label_map key is a stored value or a colour such as "#ff8000", in quotes)");
  return {static_cast<uint32_t>(*number)};
}

}  // namespace

StoredLabel StoredLabel::of_color(uint32_t red, uint32_t green, uint32_t blue) {
  return {red == green && red == blue ? red : kColorFlag | red << 16 | green << 8 | blue};
}

std::string StoredLabel::to_string() const {
  return is_color() ? fmt::format("\"#{:06x}\"", code - kColorFlag) : std::to_string(code);
}

void LabelCoding::set_map(const Value& label_map) {
  for (const Value& entry : label_map.as_map()) {
    const int64_t id = entry.as_integer();
    if (id < 0 || id >= kNoClass || (id >= num_classes && id != ignore_index)) {
      entry.fail("label_map gives {}, which is neither a class from 0 to {} nor ignore_index {}", id, num_classes - 1,
                 ignore_index);
    }
    if (!map.emplace(parse_key(entry), id).second) entry.fail("label_map names this value twice");
  }
}

std::string propose_label_map(const std::vector<StoredLabel>& values, const LabelCoding& coding) {
  std::vector<std::string> entries;
  for (const StoredLabel value : values) {
    if (value.code == coding.ignore_index && std::ssize(values) > coding.num_classes) continue;
    entries.push_back(fmt::format("{}: {}", value.to_string(), entries.size()));
  }
  return "label_map: {" + join(entries) + "}";
}

LabelReader::LabelReader(const std::string& path, const LabelCoding& coding)
    : raster_(path), coding_(coding), bands_(CV_MAT_CN(raster_.stored().header.type)) {
  if (raster_.stored().lossy)
    throw DataFault(fault::kLossyLabel, path + ": the label is a JPEG, whose compression changes class ids");
  const int colors = bands_ - (raster_.stored().alpha == Decoder::Alpha::None ? 0 : 1);
  if (colors != 1 && colors != 3)
    throw DataFault(fault::kUnreadable, fmt::format("{}: a label has one band or three, not {}", path, bands_));
  if (coding.overlaps() && raster_.size().width % coding.planes != 0) {
    throw DataFault(fault::kSizes,
                    fmt::format("{}: with use_multilabel it holds {} classes side by side, but it is {} wide", path,
                                coding.planes, raster_.size().width));
  }
}

std::optional<uint16_t> LabelReader::id_of(StoredLabel stored) const {
  const Palette& palette = raster_.stored().header.palette;
  auto found = coding_.map.end();
  // A map that names any colour knows a palette's entries by their colours first. Others know only the indices.
  if (stored.code < palette.size() && !coding_.map.empty() && coding_.map.rbegin()->first.is_color()) {
    const auto [red, green, blue] = palette[stored.code];
    found = coding_.map.find(StoredLabel::of_color(red, green, blue));
  }
  if (found == coding_.map.end()) found = coding_.map.find(stored);
  if (found != coding_.map.end()) return found->second;
  if (stored.is_color() || (stored.code >= coding_.num_classes && stored.code != coding_.ignore_index))
    return std::nullopt;
  return stored.code;
}

LabelReader::Tally& LabelReader::tally_of(StoredLabel stored, int x) {
  constexpr size_t kMostDistinct = 8192;
  if (const auto known = census_.find(stored); known != census_.end()) return known->second;
  const auto id = id_of(stored);
  if (!id && census_.size() >= kMostDistinct && !census_.rbegin()->second.id) return census_.rbegin()->second;
  return census_.emplace(stored, Tally{id, 0, {x, row_}}).first->second;
}

template <class Sample>
void LabelReader::decode_row(const Sample* samples, uint16_t* ids) {
  constexpr int kShift = 8 * (sizeof(Sample) - 1);
  const auto width = static_cast<int>(raster_.size().width);
  const int64_t bands = bands_;
  for (int x = 0, end = 0; x < width; x = end) {
    const Sample* pixel = samples + x * bands;
    int64_t same = bands;  // Samples that repeat those one pixel earlier.
    while (same < (width - x) * bands && pixel[same] == pixel[same - bands]) ++same;
    end = x + static_cast<int>(same / bands);
    if (bands % 2 == 0 && pixel[bands - 1] != std::numeric_limits<Sample>::max() && coding_.map.empty()) {
      throw DataFault(fault::kTransparent,
                      fmt::format("{}: alpha is {} at x={}, y={}", raster_.path(), pixel[bands - 1], x, row_));
    }
    const bool grey = bands < 3 || (pixel[0] == pixel[1] && pixel[0] == pixel[2]);
    Tally& tally = tally_of(grey ? StoredLabel{pixel[0]}
                                 : StoredLabel::of_color(pixel[0] >> kShift, pixel[1] >> kShift, pixel[2] >> kShift),
                            x);
    tally.pixels += end - x;
    std::fill(ids + x, ids + end, tally.id.value_or(kNoClass));
  }
}

cv::Mat LabelReader::next(int64_t rows) {
  const cv::Mat stored = raster_.next(rows);
  cv::Mat ids(stored.size(), CV_16U);
  for (int y = 0; y < stored.rows; ++y, ++row_) {
    stored.depth() == CV_8U ? decode_row(stored.ptr(y), ids.ptr<uint16_t>(y))
                            : decode_row(stored.ptr<uint16_t>(y), ids.ptr<uint16_t>(y));
  }
  if (!coding_.overlaps()) return ids;
  const cv::Mat classes = from_side_by_side(ids, coding_.planes);
  return coding_.adds_background ? with_background(classes, coding_.ignore_index) : classes;
}

void LabelReader::require_valid() const {
  std::vector<std::string> values;
  int64_t pixels = 0;
  int64_t rare_values = 0;
  cv::Point first(0, INT_MAX);
  for (const auto& [stored, tally] : census_) {
    if (tally.id) continue;
    values.push_back(stored.to_string());
    pixels += tally.pixels;
    rare_values += tally.pixels * 100 < size().area() ? 1 : 0;
    if (std::pair(tally.first.y, tally.first.x) < std::pair(first.y, first.x)) first = tally.first;
  }
  if (values.empty()) return;
  // Smoothing leaves many values that each cover little.
  throw DataFault(
      rare_values >= 8 ? fault::kBlended : fault::kStrayValue,
      fmt::format(
          "{}: label {} on {} pixel{}, first at x={}, y={}, is neither a class from 0 to {} nor ignore_index {}",
          raster_.path(), join(values, 8), pixels, pixels == 1 ? "" : "s", first.x, first.y, coding_.num_classes - 1,
          coding_.ignore_index));
}

cv::Mat read_label(const std::string& path, const LabelCoding& coding) {
  LabelReader reader(path, coding);
  cv::Mat ids = reader.next(reader.size().height);
  reader.require_valid();
  return ids;
}

}  // namespace dyseg

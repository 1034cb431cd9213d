#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include <dyseg/data/images/label_file.h>
#include <dyseg/data/images/value_range.h>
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
  if (!number || *number < INT32_MIN || *number > UINT32_MAX)
    entry.fail(R"(a label_map key is a stored value or a colour such as "#ff8000", in quotes)");
  return {*number};
}

double brightness_of(double value, const Palette& palette) {
  return value >= 0 && value < static_cast<double>(palette.size())
             ? std::ranges::max(palette[static_cast<size_t>(value)])
             : value;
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
  int64_t classes = 0;
  for (const StoredLabel value : values) {
    if (value.code == coding.ignore_index && std::ssize(values) > coding.num_classes) continue;
    entries.push_back(fmt::format("{}: {}", value.to_string(), value.code < 0 ? coding.ignore_index : classes++));
  }
  return "label_map: {" + join(entries) + "}";
}

void LabelReader::Spots::add_run(cv::Point first, int64_t length, size_t most) {
  for (; until_next < length; until_next += step) {
    places.emplace_back(first.x + until_next, first.y);
    if (places.size() < 2 * most) continue;
    for (size_t i = 0; i < most; ++i) places[i] = places[2 * i + 1];
    places.resize(most);
    step *= 2;
  }
  until_next -= length;
}

LabelReader::LabelReader(const std::string& path, const LabelCoding& coding, const std::string& image, Size2 image_size)
    : raster_(path, {0, image, coding.shapes, coding.numbers_objects}),
      coding_(coding),
      bands_(CV_MAT_CN(raster_.stored().header.type)) {
  if (raster_.stored().lossy && !coding.threshold)
    throw DataFault(fault::kLossyLabel, path + ": the label is a JPEG, whose compression changes class ids");
  const int colors = bands_ - (raster_.stored().alpha == Decoder::Alpha::None ? 0 : 1);
  if (colors != 1 && colors != 3)
    throw DataFault(fault::kUnreadable, fmt::format("{}: a label has one band or three, not {}", path, bands_));
  if (coding.in_alpha && colors == bands_)
    throw DataFault(fault::kUnreadable, fmt::format("{}: label_band is alpha, but the file has none", path));
  const int planes = coding.layout->stored_planes();
  if (planes > 1 && raster_.part().has_window())
    throw DataFault(fault::kListing, fmt::format("{}: a label of overlapping classes cannot be read in windows", path));
  if (planes > 1 && raster_.size() == Size2(planes * image_size.height, image_size.width)) raster_.unstack(planes);
  if (raster_.size().width % planes != 0) {
    throw DataFault(fault::kSizes,
                    fmt::format("{}: with use_multilabel it holds {} classes side by side, but it is {} wide", path,
                                planes, raster_.size().width));
  }
}

std::optional<uint16_t> LabelReader::id_of(StoredLabel stored) const {
  const Palette& palette = raster_.stored().header.palette;
  auto found = coding_.map.end();
  // A map that names any colour knows a palette's entries by their colours first. Others know only the indices.
  if (!coding_.threshold && stored.code >= 0 && stored.code < std::ssize(palette) && !coding_.map.empty() &&
      coding_.map.rbegin()->first.is_color()) {
    const auto [red, green, blue] = palette[stored.code];
    found = coding_.map.find(StoredLabel::of_color(red, green, blue));
  }
  if (found == coding_.map.end()) found = coding_.map.find(stored);
  if (found != coding_.map.end()) return found->second;
  if (stored.is_color() || stored.code < 0 || stored.code > kNoClass ||
      (stored.code >= coding_.num_classes && stored.code != coding_.ignore_index))
    return std::nullopt;
  return static_cast<uint16_t>(stored.code);
}

LabelReader::Tally& LabelReader::tally_of(StoredLabel stored, int x) {
  constexpr size_t kMostDistinct = 8192;
  if (const auto known = census_.find(stored); known != census_.end()) return known->second;
  const auto id = id_of(stored);
  if (!id && census_.size() >= kMostDistinct && !census_.rbegin()->second.id) return census_.rbegin()->second;
  return census_.emplace(stored, Tally{id, 0, {x, row_}}).first->second;
}

uint16_t LabelReader::ignored_id() const {
  if (coding_.ignore_index < 0 || coding_.ignore_index > kNoClass) {
    throw DataFault(fault::kStrayValue, fmt::format("{}: pixels without data need an ignore_index from 0 to {}, not {}",
                                                    raster_.path(), kNoClass, coding_.ignore_index));
  }
  return static_cast<uint16_t>(coding_.ignore_index);
}

template <class Sample>
std::optional<StoredLabel> LabelReader::value_of(const Sample* pixel, int x) {
  constexpr int kShift = std::is_same_v<Sample, uint16_t> ? 8 : 0;
  const RasterHeader& header = raster_.stored().header;
  if (raster_.stored().alpha == Decoder::Alpha::Mask && pixel[bands_ - 1] == 0) return std::nullopt;
  if (bands_ % 2 == 0 && pixel[bands_ - 1] != (kShift == 0 ? 255 : 65535)) {
    has_transparency_ = true;
    if (coding_.map.empty() && !coding_.in_alpha)
      throw DataFault(fault::kTransparent,
                      fmt::format("{}: alpha is {} at x={}, y={}", raster_.path(), pixel[bands_ - 1], x, row_));
  }
  const bool grey = bands_ < 3 || coding_.in_alpha || (pixel[0] == pixel[1] && pixel[0] == pixel[2]);
  const double value = coding_.in_alpha ? pixel[bands_ - 1]
                       : grey           ? pixel[0]
                                        : std::max({pixel[0], pixel[1], pixel[2]});
  if (std::isnan(value)) return std::nullopt;
  if (coding_.threshold)
    return StoredLabel{static_cast<int64_t>(brightness_of(value, header.palette) >= *coding_.threshold)};
  const bool is_marked =
      header.no_data.size() == 1 && is_no_data(static_cast<float>(value), static_cast<float>(header.no_data[0]));
  if (value != std::floor(value) || std::abs(value) > UINT32_MAX || (!grey && std::is_floating_point_v<Sample>)) {
    if (is_marked) return std::nullopt;
    throw DataFault(fault::kBlended,
                    fmt::format("{}: it holds {} at x={}, y={}, which is no class id", raster_.path(), value, x, row_));
  }
  const auto level = [&](int band) { return static_cast<uint32_t>(pixel[band]) >> kShift; };
  if (!grey) return StoredLabel::of_color(level(0), level(1), level(2));
  const StoredLabel stored{static_cast<int64_t>(value)};
  return is_marked && !id_of(stored) ? std::nullopt : std::optional(stored);
}

template <class Sample>
void LabelReader::decode_row(const cv::Mat& stored, int y, const uint8_t* missing, uint16_t* ids) {
  const int64_t bands = bands_;
  const int64_t width = size().width;  // Of the image, which each plane repeats.
  for (int x = 0, end = 0; x < stored.cols; x = end) {
    const auto* pixel = stored.ptr<Sample>(y, x);
    const bool lacks_image = missing != nullptr && missing[x % width] != 0;
    int64_t same = bands;  // Samples that repeat those one pixel earlier.
    while (same < (stored.cols - x) * bands && pixel[same] == pixel[same - bands] &&
           (missing == nullptr || missing[(x + same / bands) % width] == missing[x % width]))
      ++same;
    end = x + static_cast<int>(same / bands);
    const auto value = lacks_image ? std::nullopt : value_of(pixel, x);
    if (!value) {
      missing_pixels_ += end - x;
      std::fill(ids + x, ids + end, ignored_id());
      continue;
    }
    Tally& tally = tally_of(*value, x);
    tally.pixels += end - x;
    if (coding_.keeps_spots) tally.spots.add_run({x, row_}, end - x, std::clamp<int64_t>(size().area() >> 14, 4, 2048));
    tally.bounds |= cv::Rect(x, row_, end - x, 1);
    if (y > 0 && end - x > 1 && std::equal(pixel, pixel + 2 * bands, stored.ptr<Sample>(y - 1, x)))
      tally.solid += end - x;
    std::fill(ids + x, ids + end, tally.id.value_or(kNoClass));
  }
}

std::vector<std::string> LabelReader::remarks() const {
  std::vector<std::string> all = raster_.stored().remarks;
  if (has_transparency_ && !coding_.in_alpha)
    all.emplace_back("A label's alpha is left out. If that is the mask, set label_band: alpha.");
  const std::vector<double>& no_data = raster_.stored().header.no_data;
  for (const auto& [stored, tally] : census_) {
    // Tools also mark the background so, to show what lies under it. A clear palette entry is only that.
    if (no_data == std::vector{static_cast<double>(stored.code)} && raster_.stored().header.palette.empty() &&
        tally.id && *tally.id != coding_.ignore_index && !coding_.map.contains(stored)) {
      all.push_back(
          fmt::format("A label's no-data value is read as class {0}. To confirm that, set label_map: {{{0}: {0}}}; "
                      "to ignore it, {{{0}: {1}}}.",
                      stored.code, coding_.ignore_index));
    }
  }
  return all;
}

cv::Mat LabelReader::next(int64_t rows, const cv::Mat& missing) {
  const cv::Mat stored = raster_.next(rows);
  cv::Mat ids(stored.size(), CV_16U);
  const auto decode = stored.depth() == CV_8U    ? &LabelReader::decode_row<uint8_t>
                      : stored.depth() == CV_16U ? &LabelReader::decode_row<uint16_t>
                                                 : &LabelReader::decode_row<float>;
  for (int y = 0; y < stored.rows; ++y, ++row_)
    (this->*decode)(stored, y, missing.empty() ? nullptr : missing.ptr(y), ids.ptr<uint16_t>(y));
  return coding_.layout->from_stored(ids, coding_.ignore_index);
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

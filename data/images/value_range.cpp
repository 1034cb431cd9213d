#include <algorithm>
#include <cmath>
#include <span>

#include <opencv2/core.hpp>

#include <dyseg/data/images/value_range.h>

namespace dyseg {
namespace {

template <class Sample>
void find_missing(const cv::Mat& stored, const std::vector<double>& no_data, bool is_alpha, cv::Mat& missing) {
  const int bands = stored.channels() - (is_alpha ? 1 : 0);
  // Red is (255, 0, 0) even if 0 marks no data. But no real float or signed sample is -9999.
  const bool one_is_enough = std::is_floating_point_v<Sample> && !no_data.empty() && no_data[0] != 0;
  std::vector<float> marks(bands, NAN);
  for (int c = 0; c < bands && !no_data.empty(); ++c)
    marks[c] = static_cast<float>(std::clamp<double>(no_data[c % no_data.size()], -FLT_MAX, FLT_MAX));
  for (int y = 0; y < stored.rows; ++y) {
    const auto* pixel = stored.ptr<Sample>(y);
    for (int x = 0; x < stored.cols; ++x, pixel += stored.channels()) {
      int marked = 0;
      bool lacks = is_alpha && pixel[bands] == 0;
      for (int c = 0; c < bands; ++c) {
        marked += is_no_data(pixel[c], marks[c]) ? 1 : 0;
        lacks = lacks || !std::isfinite(pixel[c]);
      }
      missing.ptr(y)[x] = lacks || marked >= (one_is_enough ? 1 : bands) ? 255 : 0;
    }
  }
}

}  // namespace

ValueRange::ValueRange(const Value& config, int64_t channels) {
  if (config.is_null()) return;
  const bool by_band = !config.as_list().empty() && config.as_list()[0].kind() == Value::Kind::List;
  if (by_band && std::ssize(config.as_list()) != channels)
    config.fail("{} ranges for {} bands. Give one [low, high], or one for each.", config.as_list().size(), channels);
  for (int64_t c = 0; c < channels; ++c) {
    const std::vector<Value>& ends = (by_band ? config.as_list()[c] : config).as_list();
    if (ends.size() != 2 || !(ends[0].as_number() < ends[1].as_number()) ||
        !std::isfinite(ends[1].as_number() - ends[0].as_number()))
      config.fail("expected [low, high], such as [0, 1023], or a list of those, found {}", config.to_json());
    low.push_back(ends[0].as_number());
    high.push_back(ends[1].as_number());
  }
}

std::string ValueRange::to_json() const {
  Value bands = Value::list();
  for (size_t c = 0; c < low.size(); ++c) bands.children().push_back(Value::numbers({low[c], high[c]}));
  return empty() ? "null" : bands.to_json();
}

ValueRange ValueRange::of_bands(int64_t first, int64_t count) const {
  ValueRange part;
  for (int64_t c = first; c < first + count && !empty(); ++c) {
    part.low.push_back(low[c % low.size()]);
    part.high.push_back(high[c % low.size()]);
  }
  return part;
}

cv::Mat ValueRange::apply(const cv::Mat& pixels, const cv::Mat& missing) const {
  if (empty() && pixels.depth() == CV_8U) return pixels;
  if (!empty() && std::ssize(low) != pixels.channels())
    throw InputError("value_range is for {} bands, but the model takes {}", low.size(), pixels.channels());
  cv::Mat scaled;
  pixels.convertTo(scaled, CV_32F);
  auto* value = scaled.ptr<float>();
  const size_t channels = scaled.channels();
  const size_t count = scaled.total() * channels;
  if (empty() && pixels.depth() == CV_16U) std::transform(value, value + count, value, [](float v) { return v / 257; });
  for (size_t c = 0; c < low.size(); ++c) {
    const double gain = 255 / (high[c] - low[c]);
    for (size_t i = c; i < count; i += channels) value[i] = static_cast<float>((value[i] - low[c]) * gain);
  }
  for (size_t p = 0; p < missing.total(); ++p) {
    if (missing.data[p] != 0) std::fill_n(value + p * channels, channels, 127.5F);
  }
  return scaled;
}

void ScaleUse::add(const cv::Mat& scaled, const cv::Mat& missing) {
  if (scaled.depth() != CV_32F) return;
  for (int y = 0; y < scaled.rows; ++y) {
    for (int x = 0; x < scaled.cols; ++x) {
      if (!missing.empty() && missing.ptr(y)[x] != 0) continue;
      for (const float value : std::span(scaled.ptr<float>(y, x), scaled.channels()))
        add({value, value, 1, value < -1 || value > 256 ? 1 : 0});
    }
  }
}

void ScaleUse::add(const ScaleUse& other) {
  *this = {std::min(lowest, other.lowest), std::max(highest, other.highest), samples + other.samples,
           outside + other.outside};
}

std::optional<std::string> ScaleUse::misfit(const ValueRange& range) const {
  const std::string name = range.empty() ? "the range of 16 bits" : "value_range";
  const char* fix =
      "Set the data sets' value_range to [lowest, highest], which dyseg init measures, and train with that.";
  if (outside > samples / 10)
    return fmt::format("{}% of the images' values lie outside {}. {}", 100 * outside / samples, name, fix);
  if (samples == 0 || highest - lowest >= 255.0 / 6) return std::nullopt;
  const auto stored = [&](float value) {
    return range.empty() ? value * 257.0 : range.low[0] + value / 255 * (range.high[0] - range.low[0]);
  };
  return fmt::format("The images' values, about {:.5g} to {:.5g}, fill only {:.1f}% of {}. {}", stored(lowest),
                     stored(highest), (highest - lowest) / 2.55, name, fix);
}

cv::Mat missing_pixels(const cv::Mat& stored, const std::vector<double>& no_data, bool is_alpha) {
  if (no_data.empty() && !is_alpha && stored.depth() != CV_32F) return {};
  cv::Mat missing(stored.size(), CV_8U);
  const auto find = stored.depth() == CV_8U    ? find_missing<uint8_t>
                    : stored.depth() == CV_16U ? find_missing<uint16_t>
                                               : find_missing<float>;
  find(stored, no_data, is_alpha, missing);
  return cv::countNonZero(missing) > 0 ? missing : cv::Mat();
}

void mark_missing(cv::Mat& ids, const cv::Mat& missing, uint16_t id) {
  for (size_t p = 0; p < missing.total(); ++p) {
    if (missing.data[p] != 0) std::fill_n(ids.ptr<uint16_t>() + p * ids.channels(), ids.channels(), id);
  }
}

}  // namespace dyseg

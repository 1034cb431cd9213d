#include <algorithm>
#include <filesystem>
#include <set>

#include <opencv2/core.hpp>

#include <dyseg/data/images/bands/image_coding.h>
#include <dyseg/data/images/sample.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

/// A mark is a whole folder's name if it ends in a slash, and else a part of the file's name. The last place counts.
std::optional<std::string> with_mark_replaced(const std::string& file, const std::string& mark,
                                              const std::string& other) {
  const bool is_folder = mark.ends_with('/');
  std::string path = is_folder ? std::filesystem::absolute(file).lexically_normal().string() : file;
  const size_t at = path.rfind(is_folder ? "/" + mark : mark);
  if (at == std::string::npos || (!is_folder && path.find('/', at) != std::string::npos)) return std::nullopt;
  return path.replace(is_folder ? at + 1 : at, mark.size(), other);
}

}  // namespace

std::vector<Option> ImageForm::declared() {
  using enum Option::Type;
  return {Option("band_files", Any,
                 "what tells the files of one image apart, such as [_0000, _0001] or [A/, B/]; lists name the first")
              .optional(),
          Option("neighbor_slices", Integer, "of a stack, the model also sees so many slices on either side")
              .by_default(0.0)
              .within(0, 15),
          Option("slice_plane", Text, "how NIfTI volumes are cut")
              .by_default("axial")
              .one_of({"axial", "coronal", "sagittal"}),
          Option("standardize", Boolean, "give each band of each file or volume a mean of 0 and a deviation of 1")
              .by_default(false)};
}

ImageForm ImageForm::of(const Options& options) {
  ImageForm form{{},
                 options.integer("neighbor_slices"),
                 plane_named(options.text("slice_plane")).value_or(SlicePlane::Axial),
                 options.boolean("standardize")};
  if (!options.has("band_files")) return form;
  for (const Value& mark : options["band_files"].as_list()) form.band_files.push_back(mark.as_text());
  const std::set distinct(form.band_files.begin(), form.band_files.end());
  if (distinct.size() < form.band_files.size() || distinct.contains("") || distinct.size() > CV_CN_MAX)
    options["band_files"].fail("expected up to {} different parts of the files' names, found {}", CV_CN_MAX,
                               options["band_files"].to_json());
  return form;
}

std::string ImageForm::to_json() const {
  std::vector<std::string> marks(band_files.size());
  std::ranges::transform(band_files, marks.begin(), json_quoted);
  return fmt::format(R"({{"band_files": [{}], "neighbor_slices": {}, "slice_plane": "{}", "standardize": {}}})",
                     join(marks), neighbors, name_of(plane), standardizes);
}

std::vector<std::string> ImageForm::files_of(const std::string& first) const {
  std::vector<std::string> files{first};
  for (size_t i = 1; i < band_files.size(); ++i) {
    if (const auto other = with_mark_replaced(first, band_files[0], band_files[i])) files.push_back(*other);
  }
  return files;
}

std::optional<std::string> ImageForm::first_file_for(const std::string& file) const {
  for (size_t i = 1; i < band_files.size(); ++i) {
    auto first = with_mark_replaced(file, band_files[i], band_files[0]);
    if (first && std::filesystem::exists(*first)) return first;
  }
  return std::nullopt;
}

std::string ImageForm::unmarked(const std::string& first) const {
  return band_files.empty() || band_files[0].ends_with('/')
             ? first
             : with_mark_replaced(first, band_files[0], "").value_or(first);
}

void BandMoments::add(const cv::Mat& pixels, const cv::Mat& missing) {
  const size_t bands = pixels.channels();
  for (int y = 0; y < pixels.rows; ++y) {
    const cv::Mat row = as_float(pixels.row(y));
    for (int x = 0; x < row.cols; ++x) {
      if (!missing.empty() && missing.ptr(y)[x] != 0) continue;
      const auto* values = row.ptr<float>(0, x);
      if (count_++ == 0) {
        origins_.assign(values, values + bands);
        sums_ = squares_ = std::vector<double>(bands);
      }
      for (size_t c = 0; c < bands; ++c) {
        const double offset = values[c] - origins_[c];
        sums_[c] += offset;
        squares_[c] += offset * offset;
      }
    }
  }
}

cv::Mat BandMoments::standardized(const cv::Mat& pixels) const {
  cv::Mat result;
  pixels.convertTo(result, CV_32F);
  auto* values = result.ptr<float>();
  const size_t count = result.total() * sums_.size();
  for (size_t c = 0; c < sums_.size(); ++c) {
    const double offset = sums_[c] / count_;
    const double variance = squares_[c] / count_ - offset * offset;
    const double gain = variance > 0 ? 1 / std::sqrt(variance) : 1;
    const double mean = origins_[c] + offset;
    for (size_t i = c; i < count; i += sums_.size()) values[i] = static_cast<float>((values[i] - mean) * gain);
  }
  return result;
}

cv::Mat ImageCoding::shown(const cv::Mat& image) const {
  if (form.neighbors == 0) return image;
  const auto count = static_cast<int>(bands());
  cv::Mat own(image.size(), CV_MAKETYPE(image.depth(), count));
  std::vector<int> pairs;
  for (int c = 0; c < count; ++c) pairs.insert(pairs.end(), {static_cast<int>(form.neighbors) * count + c, c});
  cv::mixChannels(image, own, pairs);
  return own;
}

cv::Mat joined_bands(std::vector<cv::Mat> parts) {
  if (parts.size() == 1) return parts[0];
  if (std::ranges::any_of(parts, [](const cv::Mat& part) { return part.depth() != CV_8U; }))
    std::ranges::transform(parts, parts.begin(), as_float);
  cv::Mat all;
  cv::merge(parts, all);
  return all;
}

void HeldStack::add(const cv::Mat& pixels, const cv::Mat& missing) {
  slices_.emplace_back(pixels, missing);
  if (coding_.form.standardizes) moments_.add(pixels, missing);
}

cv::Mat HeldStack::image(int64_t slice) const {
  std::vector<cv::Mat> parts;
  for (int64_t i = 0; i < coding_.form.slices(); ++i) {
    const auto& [pixels, lacking] =
        slices_[std::clamp<int64_t>(slice + i - coding_.form.neighbors, 0, std::ssize(slices_) - 1)];
    parts.push_back(coding_.range.of_bands(i * coding_.bands(), coding_.bands())
                        .apply(coding_.form.standardizes ? moments_.standardized(pixels) : pixels, lacking));
  }
  return joined_bands(parts);
}

}  // namespace dyseg

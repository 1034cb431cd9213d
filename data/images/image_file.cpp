#include <algorithm>
#include <numeric>
#include <set>
#include <span>

#include <opencv2/core.hpp>

#include <dyseg/data/images/cache/file_facts.h>
#include <dyseg/data/images/color.h>
#include <dyseg/data/images/image_file.h>

namespace dyseg {
namespace {

void write_whole(const std::string& path, const RasterHeader& header, const cv::Mat& pixels) {
  RasterWriter writer(path, header);
  writer.write(pixels);
  writer.finish();
}

/// Each of several files gives the bands that it has.
std::optional<int64_t> bands_in_each(size_t files, const ImageCoding& coding) {
  return files == 1 ? std::optional(coding.bands()) : std::nullopt;
}

FilePart in_plane(const std::string& name, const ImageCoding& coding) {
  FilePart part = FilePart::parse(name);
  if (part.plane == SlicePlane::Axial && !has_flat_extension(part.file)) part.plane = coding.form.plane;
  return part;
}

/// Of the whole file, or of the whole volume at the part's time point.
BandMoments moments_around(const FilePart& part, std::optional<int64_t> bands) {
  static FileFacts<BandMoments> known(1 << 14);
  const auto stack = open_sliced(part, bands.value_or(0));
  const int64_t depth = stack ? stack->depth : 1;
  const int64_t first = part.slices ? part.slices->first / depth * depth : 0;
  return known.get(part.file, fmt::format("{} {}", first, bands.value_or(0)), [&] {
    BandMoments moments;
    for (int64_t z = 0; z < depth; ++z) {
      FileBands slice((stack ? part.at_slice(first + z) : part).without_window().name(), bands);
      for (int64_t y = 0; y < slice.raster().size().height; ++y) {
        const cv::Mat row = slice.next(1);
        moments.add(row, slice.missing());
      }
    }
    return moments;
  });
}

}  // namespace

std::shared_ptr<const Stack> stack_of(const std::string& name, const ImageCoding& coding) {
  const FilePart part = in_plane(name, coding);
  if (has_flat_extension(part.file)) return nullptr;
  return open_sliced(part, bands_in_each(coding.form.files_of(part.file).size(), coding).value_or(0));
}

ImageReader::ImageReader(const std::string& name, ImageCoding coding) : coding_(std::move(coding)) {
  const FilePart part = in_plane(name, coding_);
  const std::vector<std::string> files = coding_.form.files_of(part.file);
  const int64_t reach = coding_.form.neighbors;
  const auto stack = reach > 0 && part.slices && part.slices->count() == 1 ? stack_of(name, coding_) : nullptr;
  files_ = files.size();
  own_slice_ = reach * files_;
  lacks_neighbors_ = reach > 0 && (!stack || stack->depth == 1);
  for (int64_t step = -reach; step <= reach; ++step) {
    const FilePart slice =
        stack && part.slices && step != 0 ? part.at_slice(stack->neighbor(part.slices->first, step)) : part;
    for (const std::string& file : files)
      parts_.emplace_back(slice.of_file(file).name(), bands_in_each(files_, coding_));
  }
  if (files_ > 1) require_one_grid();
  for (const FileBands& own : parts_) {
    if (own.depth() == CV_32F && coding_.range.empty())
      throw DataFault(fault::kNoRange,
                      fmt::format("{}: its samples are float, signed or wider than 16 bits", own.raster().part().file));
  }
}

void ImageReader::require_one_grid() const {
  int64_t bands = 0;
  for (const FileBands& part : std::span(parts_).subspan(own_slice_, files_)) {
    bands += part.bands();
    if (const auto difference = grid_difference(raster(), part.raster()))
      throw DataFault(fault::kBandFiles,
                      fmt::format("{} and {} {}", raster().part().file, part.raster().part().file, *difference));
  }
  if (bands != coding_.bands())
    throw DataFault(fault::kBands, fmt::format("{}: with its other files it has {} bands, but img_channels is {}",
                                               raster().part().file, bands, coding_.bands()));
}

int ImageReader::type() const {
  const bool stays_bytes =
      coding_.range.empty() && std::ranges::all_of(parts_, [](const FileBands& part) { return part.depth() == CV_8U; });
  return CV_MAKETYPE(stays_bytes ? CV_8U : CV_32F, static_cast<int>(coding_.channels));
}

bool ImageReader::may_lack_data() const { return std::ranges::any_of(parts_, &FileBands::may_lack_data); }

size_t ImageReader::working_bytes() const {
  size_t bytes = 0;
  for (const FileBands& part : parts_) bytes += part.raster().working_bytes();
  return bytes;
}

size_t ImageReader::pixel_bytes() const {
  const int first_type = raster().stored().header.type;
  const size_t copies = (first_type != type() || !coding_.range.empty() ? 1 : 0) +
                        (parts_.size() > 1 || coding_.form.standardizes ? 1 : 0);
  size_t bytes = copies * CV_ELEM_SIZE(type());
  for (const FileBands& part : parts_)
    bytes += CV_ELEM_SIZE(part.raster().stored().header.type) + (part.may_lack_data() ? 4 : 0);
  return bytes;
}

cv::Mat ImageReader::next_bands(int64_t rows, bool scales) {
  const bool standardizes = scales && coding_.form.standardizes;
  while (standardizes && moments_.size() < files_)
    moments_.push_back(
        moments_around(parts_[own_slice_ + moments_.size()].raster().part(), bands_in_each(files_, coding_)));
  std::vector<cv::Mat> bands;
  int64_t first_band = 0;
  for (FileBands& part : parts_) {
    cv::Mat pixels = part.next(rows);
    if (standardizes) pixels = moments_[bands.size() % files_].standardized(pixels);
    bands.push_back(scales ? coding_.range.of_bands(first_band, part.bands()).apply(pixels, part.missing()) : pixels);
    first_band += part.bands();
  }
  gather_missing();
  return joined_bands(std::move(bands));
}

void ImageReader::gather_missing() {
  missing_.release();
  for (const FileBands& part : std::span(parts_).subspan(own_slice_, files_)) {
    if (!part.missing().empty()) missing_ = missing_.empty() ? part.missing() : cv::Mat(missing_ | part.missing());
  }
}

cv::Mat ImageReader::next_missing(int64_t rows) {
  cv::Mat all;
  for (int y = 0; y < rows && may_lack_data(); ++y) {
    for (FileBands& part : std::span(parts_).subspan(own_slice_, files_)) part.next(1);
    gather_missing();
    if (missing_.empty()) continue;
    if (all.empty()) all = cv::Mat::zeros(static_cast<int>(rows), missing_.cols, CV_8U);
    missing_.copyTo(all.row(y));
  }
  return all;
}

std::vector<std::string> ImageReader::remarks() const {
  std::set<std::string> all;
  for (const FileBands& part : parts_) {
    for (const std::string& remark : part.remarks()) all.insert(remark);
  }
  if (lacks_neighbors_)
    all.emplace("The model looks at neighbouring slices, and an image has none. It stands in for them itself.");
  return {all.begin(), all.end()};
}

cv::Mat read_image(const std::string& path, const ImageCoding& coding) {
  ImageReader reader(path, coding);
  return reader.next(reader.size().height);
}

void write_image(const std::string& path, const cv::Mat& rgb) { write_whole(path, {rgb.size(), CV_8UC3}, rgb); }

void write_label(const std::string& path, const cv::Mat& ids, const Palette& palette) {
  write_whole(path, label_header(ids.size(), palette), ids);
}

cv::Mat overlay(const cv::Mat& image, const cv::Mat& ids, const Palette& palette) {
  constexpr Color kWhite{255, 255, 255};
  const cv::Mat bytes = truncate_to_bytes(image);
  cv::Mat blended(image.size(), CV_8UC3);
  const size_t channels = image.channels();
  const auto* id = ids.ptr<uint16_t>();
  const size_t pixels = image.total();
  for (size_t p = 0; p < pixels; ++p) {
    const Color& color = id[p] < palette.size() ? palette[id[p]] : kWhite;
    for (size_t c = 0; c < 3; ++c) {
      blended.data[3 * p + c] =
          static_cast<uint8_t>((6 * bytes.data[p * channels + (channels < 3 ? 0 : c)] + 4 * color[c] + 5) / 10);
    }
  }
  return blended;
}

}  // namespace dyseg

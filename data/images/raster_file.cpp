#include <filesystem>
#include <set>

#include <opencv2/core.hpp>

#include <dyseg/data/images/raster_file.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

enum class Format { Unknown, Png, Jpeg, Bmp, Tiff, Webp };

std::string extension_of(const std::string& path) {
  return lower_case(std::filesystem::path(path).extension().string());
}

Format format_to_write(const std::string& path) {
  const std::string extension = extension_of(path);
  if (extension == ".png") return Format::Png;
  if (extension == ".jpg" || extension == ".jpeg") return Format::Jpeg;
  if (extension == ".bmp") return Format::Bmp;
  return extension == ".tif" || extension == ".tiff" ? Format::Tiff : Format::Unknown;
}

Format format_of_bytes(std::string_view bytes) {
  const std::string_view head = bytes.substr(0, 16);
  if (head.starts_with("\x89PNG")) return Format::Png;
  if (head.starts_with("\xff\xd8")) return Format::Jpeg;
  if (head.starts_with("RIFF") && head.find("WEBP") == 8) return Format::Webp;
  const bool is_binary = head.find('\0') != std::string::npos;  // A list of files may start with the same letters.
  if (is_binary && head.starts_with("BM")) return Format::Bmp;
  return is_binary && (head.starts_with("II") || head.starts_with("MM")) ? Format::Tiff : Format::Unknown;
}

Format format_by_content(const std::string& path) { return format_of_bytes(InputFile(path).head(16)); }

std::unique_ptr<Decoder> open_decoder(const std::string& path, int64_t wanted_bands) {
  const Format format = format_by_content(path);
  if (format == Format::Png) return open_png(path);
  if (format == Format::Jpeg) return open_jpeg(path);
  if (format == Format::Bmp) return open_bmp(path);
  if (format == Format::Tiff) return open_tiff(path, wanted_bands);
  if (format == Format::Webp) return open_webp(path);
  if (InputFile(path).size() == 0) throw Error("the file is empty");
  if (const std::string other = other_format_of(path); !other.empty()) throw Error(other);
  throw Error("the file is not a {} image", kImageFormats);
}

/// Messages from the file system name the file already.
std::string naming(const std::string& path, const Error& error) {
  return std::string_view(error.what()).starts_with(path) ? error.what() : fmt::format("{}: {}", path, error.what());
}

template <class Action>
auto reading(const std::string& path, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw DataFault(fault::kUnreadable, naming(path, error));
  }
}

template <class Action>
void writing(const std::string& path, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    throw Error(naming(path, error));
  }
}

/// Orientations from 5 on swap the axes. Each four then mirror nothing, left and right, both, and top and bottom.
cv::Mat upright(cv::Mat pixels, int orientation) {
  if (orientation >= 5) {
    cv::Mat swapped(pixels.cols, pixels.rows, pixels.type());
    for (int y = 0; y < pixels.rows; ++y) pixels.row(y).reshape(0, pixels.cols).copyTo(swapped.col(y));
    pixels = swapped;
  }
  constexpr int kFlipCodes[] = {1, -1, 0};
  if (orientation % 4 != 1) cv::flip(pixels, pixels, kFlipCodes[(orientation - 2) % 4]);
  return pixels;
}

}  // namespace

bool can_write_image(const std::string& path) { return format_to_write(path) != Format::Unknown; }

bool has_image_extension(const std::string& path) {
  return can_write_image(path) || std::set<std::string>{".webp", ".jfif", ".jpe", ".dib"}.contains(extension_of(path));
}

std::string extension_for(std::string_view bytes) {
  constexpr const char* kByFormat[] = {"", ".png", ".jpg", ".bmp", ".tif", ".webp"};
  return kByFormat[static_cast<int>(format_of_bytes(bytes))];
}

bool has_image_signature(const std::string& path) { return format_by_content(path) != Format::Unknown; }

std::string other_format_of(const std::string& path) {
  using namespace std::string_view_literals;
  struct Signature {
    size_t at;
    std::string_view bytes;
    const char* kind;
  };
  constexpr const char* kVideo = "a video. Save its frames first, as by: ffmpeg -i FILE frame_%06d.png";
  constexpr const char* kVolume = "a NIfTI volume. Save its slices as TIFF files first";
  constexpr const char* kJpeg2000 = "a JPEG 2000 image. Convert it first, as by: gdal_translate FILE out.tif";
  constexpr const char* kPhoto = "a HEIF or AVIF image. Convert it to PNG first";
  constexpr Signature kSignatures[] = {{4, "ftyphe", kPhoto},
                                       {4, "ftypmif1", kPhoto},
                                       {4, "ftypavi", kPhoto},
                                       {4, "ftyp", kVideo},
                                       {8, "AVI LIST", kVideo},
                                       {0, "\x1a\x45\xdf\xa3", kVideo},
                                       {4, "jP  \r\n", kJpeg2000},
                                       {0, "\xff\x4f\xff\x51", kJpeg2000},
                                       {344, "n+1\0"sv, kVolume},
                                       {4, "n+2\0"sv, kVolume},
                                       {128, "DICM", "a DICOM file. Convert it to TIFF first, as by: dcm2pnm +ot"},
                                       {0, "GIF8", "a GIF image. Convert it to PNG first"},
                                       {0, "%PDF-", "a PDF document. Save its pages as PNG files first"},
                                       {0, "PK\3\4", "a zip archive. Unpack it first"},
                                       {0, "\x1f\x8b", "compressed with gzip. Unpack it first"}};
  const std::string head = InputFile(path).head(352);
  if (lower_case(path).ends_with(".nii.gz")) return fmt::format("the file is {}", kVolume);
  for (const auto& [at, bytes, kind] : kSignatures) {
    const bool is_words = at == 128 && head.find('\0') == std::string::npos;  // A list may name a folder DICM.
    if (!is_words && head.size() > at && head.compare(at, bytes.size(), bytes) == 0)
      return fmt::format("the file is {}", kind);
  }
  return "";
}

RasterReader::RasterReader(std::string path, int64_t wanted_bands)
    : path_(std::move(path)), decoder_(reading(path_, [&] { return open_decoder(path_, wanted_bands); })) {}

Size2 RasterReader::size() const {
  const cv::Size size = decoder_->header.size;
  const auto [height, width] =
      decoder_->orientation >= 5 ? Size2(size.width, size.height) : Size2(size.height, size.width);
  return {height / stacked_, width * stacked_};
}

size_t RasterReader::working_bytes() const {
  const size_t copies = streams() ? 0 : decoder_->orientation >= 5 || stacked_ > 1 ? 2 : 1;
  return decoder_->working_bytes + copies * size().area() * CV_ELEM_SIZE(decoder_->header.type);
}

cv::Mat RasterReader::next(int64_t rows) {
  DYSEG_CHECK(rows > 0 && next_row_ + rows <= size().height, "{} has no {} rows left", path_, rows);
  const auto decode = [&](int count) {
    cv::Mat pixels(count, decoder_->header.size.width, decoder_->header.type);
    reading(path_, [&] { decoder_->read(pixels); });
    return pixels;
  };
  const int first = std::exchange(next_row_, next_row_ + static_cast<int>(rows));
  if (streams()) return decode(next_row_ - first);
  if (whole_.empty()) whole_ = upright(decode(decoder_->header.size.height), decoder_->orientation);
  if (stacked_ == 1) return whole_.rowRange(first, next_row_);
  std::vector<cv::Mat> planes;
  for (int top = 0; top < whole_.rows; top += whole_.rows / stacked_)
    planes.push_back(whole_.rowRange(top + first, top + next_row_));
  cv::Mat side_by_side;
  cv::hconcat(planes, side_by_side);
  return side_by_side;
}

RasterWriter::RasterWriter(const std::string& path, const RasterHeader& header)
    : path_(path), depth_(CV_MAT_DEPTH(header.type)), file_(path) {
  const Format format = format_to_write(path);
  if (format == Format::Unknown) throw InputError("{}: the name must end in .png, .jpg, .bmp or .tif", path);
  const auto start = format == Format::Png    ? start_png
                     : format == Format::Jpeg ? start_jpeg
                     : format == Format::Bmp  ? start_bmp
                                              : start_tiff;
  writing(path_, [&] { encoder_ = start(file_, header); });
}

void RasterWriter::write(const cv::Mat& rows) {
  cv::Mat converted = rows;
  if (rows.depth() != depth_) rows.convertTo(converted, depth_);
  writing(path_, [&] { encoder_->write(converted); });
}

void RasterWriter::finish() {
  writing(path_, [&] { encoder_->finish(); });
  encoder_ = nullptr;
  file_.commit();
}

RasterHeader label_header(cv::Size size, const Palette& palette) {
  return palette.size() <= 256 ? RasterHeader{size, CV_8U, palette} : RasterHeader{size, CV_16U};
}

uint16_t no_data_id(int64_t classes) { return classes <= 255 ? 255 : 65535; }

RasterHeader label_header_with_no_data(cv::Size size, const Palette& palette) {
  const uint16_t id = no_data_id(std::ssize(palette));
  Palette longer = palette;
  longer.resize(size_t{id} + 1);
  RasterHeader header = label_header(size, longer);
  header.no_data = {static_cast<double>(id)};
  return header;
}

}  // namespace dyseg

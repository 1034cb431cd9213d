#include <filesystem>
#include <set>

#include <opencv2/core.hpp>

#include <dyseg/data/images/geo/gdal.h>
#include <dyseg/data/images/raster_file.h>
#include <dyseg/data/images/sample.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

std::unique_ptr<Decoder> open_decoder(const FilePart& part, const RasterRequest& request) {
  const std::string& path = part.file;
  if (has_vector_extension(path)) return open_vector_label(path, file_of(request.image), request.shapes);
  const Format format = format_by_content(path);
  const bool may_have_slices = format == Format::Tiff || format == Format::Nifti;
  if (const auto stack = may_have_slices ? open_sliced(part, request.wanted_bands) : nullptr) {
    const FilePart::Interval slices = slices_of(part, *stack);
    if (slices.count() == 1) return stack->open_slice(slices.first);
    throw Error("it holds {0} slices, where one image is expected. Name one, as in {1}#slice=0", slices.count(), path);
  }
  if (part.slices && part.slices->end > 1) throw Error("it is one image, and has no slice {}", part.slices->end - 1);
  if (format == Format::Png) return open_png(path);
  if (format == Format::Jpeg) return open_jpeg(path);
  if (format == Format::Bmp) return open_bmp(path);
  if (format == Format::Webp) return open_webp(path);
  if (format == Format::ForGdal) return open_with_gdal(path);
  if (format == Format::Tiff) {
    const auto channels = open_stack(path, part.plane, request.wanted_bands);
    return channels ? channels->open_slice(0) : open_tiff(path);
  }
  if (InputFile(path).size() == 0) throw Error("the file is empty");
  if (const std::string other = other_format_of(path); !other.empty()) throw Error(other);
  throw Error("the file is not a {} image", kImageFormats);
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
  if (orientation >= 5) pixels = transposed(pixels);
  constexpr int kFlipCodes[] = {1, -1, 0};
  if (orientation % 4 != 1) cv::flip(pixels, pixels, kFlipCodes[(orientation - 2) % 4]);
  return pixels;
}

}  // namespace

RasterReader::RasterReader(std::string name, RasterRequest request)
    : name_(std::move(name)),
      part_(FilePart::parse(name_)),
      request_(std::move(request)),
      decoder_(reading(part_.file, [&] { return open_decoder(part_, request_); })) {
  if (request_.marks_contacts) decoder_ = marking_contacts(std::move(decoder_));
  const Size2 whole = whole_size();
  const Box window = part_.window_in(whole);
  if ((window & Box::of(whole)) != window)
    throw DataFault(fault::kListing, fmt::format("{}: the window reaches past the file's {} x {} pixels", name_,
                                                 whole.width, whole.height));
}

std::shared_ptr<const Stack> RasterReader::stack() const {
  return has_flat_extension(name_) || has_vector_extension(name_) ? nullptr : open_sliced(part_, request_.wanted_bands);
}

Size2 RasterReader::whole_size() const {
  const cv::Size size = decoder_->header.size;
  return decoder_->orientation >= 5 ? Size2(size.width, size.height) : Size2(size.height, size.width);
}

Size2 RasterReader::size() const {
  const auto [height, width] = part_.window_in(whole_size()).size();
  return {height / stacked_, width * stacked_};
}

Georeference RasterReader::georeference() const {
  if (decoder_->orientation != 1) return {};
  return moved_to(decoder_->header.georeference, to_cv(part_.window_in(whole_size())).tl());
}

Spacing RasterReader::spacing() const {
  const auto frame = MapFrame::of(georeference());
  if (const auto steps = frame ? frame->metres_of_pixel(cv::Point2d(to_cv(size())) / 2) : std::nullopt)
    return {steps->width, steps->height, 1, "m"};
  const auto described = has_flat_extension(name_) || has_vector_extension(name_)
                             ? nullptr
                             : open_stack(part_.file, part_.plane, request_.wanted_bands);
  return described ? described->spacing : Spacing();
}

size_t RasterReader::working_bytes() const {
  const size_t copies = streams() ? 0 : decoder_->orientation >= 5 || stacked_ > 1 ? 2 : 1;
  const size_t pixels = copies * whole_size().area() + (part_.has_window() ? whole_size().width : 0);
  return decoder_->working_bytes + pixels * CV_ELEM_SIZE(decoder_->header.type);
}

cv::Mat RasterReader::next(int64_t rows) {
  DYSEG_CHECK(rows > 0 && next_row_ + rows <= size().height, "{} has no {} rows left", name_, rows);
  const int first = std::exchange(next_row_, next_row_ + static_cast<int>(rows));
  return part_.has_window() ? window_rows(first, next_row_ - first) : whole_rows(first, next_row_ - first);
}

cv::Mat RasterReader::decode(int rows, int columns) {
  cv::Mat pixels(rows, columns, decoder_->header.type);
  reading(part_.file, [&] { decoder_->read(pixels); });
  return pixels;
}

cv::Mat RasterReader::whole_rows(int first, int count) {
  const cv::Size size = decoder_->header.size;
  if (streams()) return decode(count, size.width);
  if (whole_.empty()) whole_ = upright(decode(size.height, size.width), decoder_->orientation);
  if (stacked_ == 1) return whole_.rowRange(first, first + count);
  std::vector<cv::Mat> planes;
  for (int top = 0; top < whole_.rows; top += whole_.rows / stacked_)
    planes.push_back(whole_.rowRange(top + first, top + first + count));
  cv::Mat side_by_side;
  cv::hconcat(planes, side_by_side);
  return side_by_side;
}

cv::Mat RasterReader::window_rows(int first, int count) {
  const cv::Rect window = to_cv(part_.window_in(whole_size()));
  if (decoder_->seeks && streams()) {
    if (first == 0) decoder_->narrow_to(window);
    return decode(count, window.width);
  }
  if (first == 0) cache_or_skip_to_window();
  cv::Mat pixels(count, window.width, decoder_->header.type);
  for (int y = 0; y < count; ++y) {
    const int row = window.y + first + y;
    if (cached_) {
      cached_->read((row * whole_size().width + window.x) * pixels.elemSize(), pixels.ptr(y), pixels.step[0]);
    } else {
      whole_rows(row, 1).colRange(window.x, window.br().x).copyTo(pixels.row(y));
    }
  }
  return pixels;
}

void RasterReader::cache_or_skip_to_window() {
  const Size2 whole = whole_size();
  const size_t row_bytes = whole.width * CV_ELEM_SIZE(decoder_->header.type);
  const std::string key =
      fmt::format("{}{}{} {} {} {} {}", part_.without_window().name(), identity_of_file(part_.file),
                  request_.wanted_bands, has_vector_extension(name_) ? file_of(request_.image) : "",
                  request_.shapes.field, join(request_.shapes.class_names), request_.marks_contacts);
  cached_ = decoded_once(key, whole.height * row_bytes, IfFull::GiveNull, [&](const Decoded& place) {
    for (int row = 0; row < whole.height; ++row) place.write(row * row_bytes, whole_rows(row, 1).data, row_bytes);
    whole_.release();
  });
  for (int row = 0; !cached_ && row < part_.window_in(whole).top; ++row) whole_rows(row, 1);
}

std::optional<std::string> place_difference(const RasterReader& first, const RasterReader& second) {
  const auto own = MapFrame::of(first.stored().header.georeference);
  const auto other = MapFrame::of(second.stored().header.georeference);
  if (own && other) return own->mismatch(*other, first.stored().header.size);
  const auto stack = second.stack();
  return stack && first.stack() ? first.stack()->mismatch(*stack) : std::nullopt;
}

std::optional<std::string> grid_difference(const RasterReader& first, const RasterReader& second) {
  const auto extents = [](const RasterReader& file) {
    const auto stack = file.stack();
    return fmt::format("{} x {}{}", file.whole_size().width, file.whole_size().height,
                       stack ? fmt::format(" x {}", stack->count()) : "");
  };
  if (extents(first) != extents(second)) return fmt::format("are {} and {}", extents(first), extents(second));
  const auto place = place_difference(first, second);
  return place ? std::optional("lie apart: " + *place) : std::nullopt;
}

RasterWriter::RasterWriter(const std::string& path, const RasterHeader& header, const Stack& like)
    : path_(path), depth_(CV_MAT_DEPTH(header.type)), file_(path) {
  writing(path_, [&] { encoder_ = like.start_result(file_, header); });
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

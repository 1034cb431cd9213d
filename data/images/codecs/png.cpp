#include <algorithm>
#include <cstring>

#include <png.h>

#include <dyseg/data/images/codecs/codecs.h>

namespace dyseg {
namespace {

[[noreturn]] void raise_error(png_structp /*png*/, png_const_charp message) {
  throw Error("bad PNG data: {}", message);
}

void ignore_warning(png_structp /*png*/, png_const_charp /*message*/) {}

struct Reader {
  ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, raise_error, ignore_warning);
  png_infop info = png_create_info_struct(png);
};

struct Writer {
  ~Writer() { png_destroy_write_struct(&png, &info); }
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, raise_error, ignore_warning);
  png_infop info = png_create_info_struct(png);
};

void take_bytes(png_structp png, png_bytep destination, size_t count) {
  for (size_t done = 0; done < count;) {
    const std::string_view bytes = static_cast<SequentialFile*>(png_get_io_ptr(png))->next(count - done);
    if (bytes.empty()) throw Error("the PNG file is truncated");
    std::memcpy(destination + done, bytes.data(), bytes.size());
    done += bytes.size();
  }
}

/// Returns whether the chunk may be passed over.
int note_animation(png_structp png, png_unknown_chunkp chunk) {
  if (std::memcmp(chunk->name, "acTL", 4) == 0)
    *static_cast<std::vector<std::string>*>(png_get_user_chunk_ptr(png)) = {kFurtherFrames};
  return std::islower(chunk->name[0]) != 0 ? 1 : 0;
}

class PngDecoder : public Decoder {
 public:
  explicit PngDecoder(const std::string& path) : file_(path) {
    constexpr int64_t kDeflateRatio = 1100;
    const auto& [png, info] = reader_;
    png_set_read_fn(png, &file_, take_bytes);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // Its own refusal would not name the limit.
    png_set_read_user_chunk_fn(png, &remarks, note_animation);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, reinterpret_cast<png_const_bytep>("acTL"), 1);
    png_read_info(png, info);
    const int64_t width = png_get_image_width(png, info);
    const int64_t height = png_get_image_height(png, info);
    const int bits = png_get_bit_depth(png, info);
    const int channels = png_get_channels(png, info);
    check_image_size(width, height, int64_t{bits} * channels, file_.size(), kDeflateRatio);
    header = {{static_cast<int>(width), static_cast<int>(height)}, CV_MAKETYPE(bits == 16 ? CV_16U : CV_8U, channels)};
    if (png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE) {
      header.palette = stored_palette();
    } else if (bits < 8) {
      header.palette = grey_ramp(bits);
    }
    alpha = channels % 2 == 0 ? Alpha::Certain : Alpha::None;
    header.no_data = clear_samples();
    in_bands = png_get_interlace_type(png, info) == PNG_INTERLACE_NONE;
    png_bytep exif = nullptr;
    png_uint_32 exif_bytes = 0;
    if (png_get_eXIf_1(png, info, &exif_bytes, &exif) != 0)
      orientation = exif_orientation({reinterpret_cast<char*>(exif), exif_bytes});
    png_set_packing(png);
    png_set_swap(png);
    passes_ = png_set_interlace_handling(png);
  }

  void read(cv::Mat& rows) override {
    for (int pass = 0; pass < passes_; ++pass) {
      for (int y = 0; y < rows.rows; ++y) png_read_row(reader_.png, rows.ptr(y), nullptr);
    }
  }

 private:
  Palette stored_palette() const {
    png_colorp colors = nullptr;
    int count = 0;
    png_get_PLTE(reader_.png, reader_.info, &colors, &count);
    Palette palette(count);
    for (int i = 0; i < count; ++i) palette[i] = {colors[i].red, colors[i].green, colors[i].blue};
    return palette;
  }

  std::vector<double> clear_samples() const {
    png_bytep opacities = nullptr;
    int count = 0;
    png_color_16p color = nullptr;
    if (png_get_tRNS(reader_.png, reader_.info, &opacities, &count, &color) == 0) return {};
    if (CV_MAT_CN(header.type) == 3) return {1.0 * color->red, 1.0 * color->green, 1.0 * color->blue};
    if (png_get_color_type(reader_.png, reader_.info) != PNG_COLOR_TYPE_PALETTE) return {1.0 * color->gray};
    const auto index = std::find(opacities, opacities + count, 0) - opacities;
    return index == count ? std::vector<double>() : std::vector{static_cast<double>(index)};
  }

  SequentialFile file_;
  Reader reader_;
  int passes_;
};

class PngEncoder : public Encoder {
 public:
  PngEncoder(OutputFile& file, const RasterHeader& header) {
    const auto& [png, info] = writer_;
    const auto append = [](png_structp to, png_bytep bytes, size_t count) {
      static_cast<OutputFile*>(png_get_io_ptr(to))->write(bytes, count);
    };
    png_set_write_fn(png, &file, append, [](png_structp) {});
    int color_type = CV_MAT_CN(header.type) == 3 ? PNG_COLOR_TYPE_RGB : PNG_COLOR_TYPE_GRAY;
    if (!header.palette.empty()) color_type = PNG_COLOR_TYPE_PALETTE;
    png_set_IHDR(png, info, header.size.width, header.size.height, CV_MAT_DEPTH(header.type) == CV_16U ? 16 : 8,
                 color_type, PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    std::vector<png_color> colors;
    colors.reserve(header.palette.size());
    for (const Color& color : header.palette) colors.push_back({color[0], color[1], color[2]});
    if (!colors.empty()) png_set_PLTE(png, info, colors.data(), static_cast<int>(colors.size()));
    if (!header.no_data.empty()) {
      png_color_16 clear{};
      clear.gray = static_cast<uint16_t>(header.no_data[0]);
      std::vector<png_byte> opacities(colors.size(), 255);
      if (!colors.empty()) opacities.at(clear.gray) = 0;
      png_set_tRNS(png, info, colors.empty() ? nullptr : opacities.data(), static_cast<int>(colors.size()), &clear);
    }
    png_set_compression_level(png, 2);
    png_write_info(png, info);
    png_set_swap(png);
  }

  void write(const cv::Mat& rows) override {
    for (int y = 0; y < rows.rows; ++y) png_write_row(writer_.png, rows.ptr(y));
  }

  void finish() override { png_write_end(writer_.png, nullptr); }

 private:
  Writer writer_;
};

}  // namespace

std::unique_ptr<Decoder> open_png(const std::string& path) { return std::make_unique<PngDecoder>(path); }

std::unique_ptr<Encoder> start_png(OutputFile& file, const RasterHeader& header) {
  return std::make_unique<PngEncoder>(file, header);
}

}  // namespace dyseg

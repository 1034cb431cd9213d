#include <cstring>
#include <vector>

#include <png.h>

#include <dyseg/data/codecs/codecs.h>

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
  auto& remaining = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (count > remaining.size()) throw Error("the PNG file is truncated");
  std::memcpy(destination, remaining.data(), count);
  remaining.remove_prefix(count);
}

void append_bytes(png_structp png, png_bytep source, size_t count) {
  static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<const char*>(source), count);
}

std::vector<png_bytep> rows_of(cv::Mat pixels) {
  std::vector<png_bytep> rows(pixels.rows);
  for (int y = 0; y < pixels.rows; ++y) rows[y] = pixels.ptr(y);
  return rows;
}

Palette stored_palette(const Reader& reader) {
  png_colorp colors = nullptr;
  int count = 0;
  png_get_PLTE(reader.png, reader.info, &colors, &count);
  Palette palette(count);
  for (int i = 0; i < count; ++i) palette[i] = {colors[i].red, colors[i].green, colors[i].blue};
  return palette;
}

}  // namespace

Raster decode_png(std::string_view bytes) {
  const Reader reader;
  png_set_read_fn(reader.png, &bytes, take_bytes);
  png_read_info(reader.png, reader.info);
  const int64_t width = png_get_image_width(reader.png, reader.info);
  const int64_t height = png_get_image_height(reader.png, reader.info);
  check_image_size(width, height);

  Raster raster;
  const int bits = png_get_bit_depth(reader.png, reader.info);
  if (png_get_color_type(reader.png, reader.info) == PNG_COLOR_TYPE_PALETTE) {
    raster.palette = stored_palette(reader);
  } else if (bits < 8) {
    raster.palette = grey_ramp(bits);
  }
  png_set_packing(reader.png);
  png_set_swap(reader.png);
  png_set_interlace_handling(reader.png);
  png_read_update_info(reader.png, reader.info);
  raster.pixels.create(static_cast<int>(height), static_cast<int>(width),
                       CV_MAKETYPE(bits == 16 ? CV_16U : CV_8U, png_get_channels(reader.png, reader.info)));
  png_read_image(reader.png, rows_of(raster.pixels).data());
  return raster;
}

std::string encode_png(const Raster& raster) {
  const Writer writer;
  std::string bytes;
  png_set_write_fn(writer.png, &bytes, append_bytes, [](png_structp) {});
  int color_type = raster.pixels.channels() == 3 ? PNG_COLOR_TYPE_RGB : PNG_COLOR_TYPE_GRAY;
  if (!raster.palette.empty()) color_type = PNG_COLOR_TYPE_PALETTE;
  png_set_IHDR(writer.png, writer.info, raster.pixels.cols, raster.pixels.rows,
               raster.pixels.depth() == CV_16U ? 16 : 8, color_type, PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
               PNG_FILTER_TYPE_DEFAULT);
  std::vector<png_color> colors;
  for (const Color& color : raster.palette) colors.push_back({color[0], color[1], color[2]});
  if (!colors.empty()) png_set_PLTE(writer.png, writer.info, colors.data(), static_cast<int>(colors.size()));
  png_set_compression_level(writer.png, 2);
  png_write_info(writer.png, writer.info);
  png_set_swap(writer.png);
  png_write_image(writer.png, rows_of(raster.pixels).data());
  png_write_end(writer.png, nullptr);
  return bytes;
}

}  // namespace dyseg

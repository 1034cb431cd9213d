#include <array>
#include <cstdio>
#include <cstdlib>

#include <jpeglib.h>
// jerror.h depends on the version that jpeglib.h defines.
#include <jerror.h>

#include <dyseg/data/codecs/codecs.h>

namespace dyseg {
namespace {

[[noreturn]] void raise_error(j_common_ptr codec) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  codec->err->format_message(codec, message.data());
  throw Error("bad JPEG data: {}", message.data());
}

/// libjpeg only warns of lost data, and fills the rest of the picture with grey.
void raise_if_data_is_lost(j_common_ptr codec, int /*level*/) {
  const int code = codec->err->msg_code;
  if (code == JWRN_JPEG_EOF) throw Error("the JPEG file is truncated");
  if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC) raise_error(codec);
}

template <class State>
struct Codec {
  Codec() {
    state.err = jpeg_std_error(&errors);
    errors.error_exit = raise_error;
    errors.emit_message = raise_if_data_is_lost;
  }
  ~Codec() { jpeg_destroy(reinterpret_cast<j_common_ptr>(&state)); }
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;

  jpeg_error_mgr errors{};
  State state{};
};

/// Adobe's programs store the inks inverted, so that each value is the light that is left.
cv::Mat cmyk_to_rgb(const cv::Mat& cmyk, bool inverted) {
  cv::Mat rgb(cmyk.size(), CV_8UC3);
  const auto light = [&](uint8_t ink) { return inverted ? ink : 255 - ink; };
  for (size_t p = 0; p < cmyk.total(); ++p) {
    const uint8_t* inks = cmyk.data + 4 * p;
    for (int c = 0; c < 3; ++c)
      rgb.data[3 * p + c] = static_cast<uint8_t>((light(inks[c]) * light(inks[3]) + 127) / 255);
  }
  return rgb;
}

}  // namespace

Raster decode_jpeg(std::string_view bytes) {
  Codec<jpeg_decompress_struct> codec;
  auto& jpeg = codec.state;
  jpeg_create_decompress(&jpeg);
  jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  jpeg_read_header(&jpeg, TRUE);
  check_image_size(jpeg.image_width, jpeg.image_height);
  jpeg_start_decompress(&jpeg);
  cv::Mat pixels(static_cast<int>(jpeg.output_height), static_cast<int>(jpeg.output_width),
                 CV_8UC(jpeg.output_components));
  for (int y = 0; y < pixels.rows; ++y) {
    JSAMPROW row = pixels.ptr(y);
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  return {jpeg.out_color_space == JCS_CMYK ? cmyk_to_rgb(pixels, jpeg.saw_Adobe_marker != 0) : pixels};
}

std::string encode_jpeg(const cv::Mat& rgb) {
  Codec<jpeg_compress_struct> codec;
  auto& jpeg = codec.state;
  jpeg_create_compress(&jpeg);
  jpeg.image_width = rgb.cols;
  jpeg.image_height = rgb.rows;
  jpeg.input_components = 3;
  jpeg.in_color_space = JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, 95, TRUE);
  if (rgb.cols > JPEG_MAX_DIMENSION || rgb.rows > JPEG_MAX_DIMENSION) throw Error("the image is too large for JPEG");

  unsigned char* buffer = nullptr;
  unsigned long size = 0;  // NOLINT(google-runtime-int): libjpeg's type
  jpeg_mem_dest(&jpeg, &buffer, &size);
  jpeg_start_compress(&jpeg, TRUE);
  for (int y = 0; y < rgb.rows; ++y) {
    auto* row = const_cast<JSAMPROW>(rgb.ptr(y));
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  std::string bytes(reinterpret_cast<const char*>(buffer), size);
  std::free(buffer);
  return bytes;
}

}  // namespace dyseg

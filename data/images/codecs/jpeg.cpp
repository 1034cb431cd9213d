#include <array>
#include <cstdio>
#include <cstdlib>

#include <jpeglib.h>
// jerror.h depends on the version that jpeglib.h defines.
#include <jerror.h>

#include <dyseg/data/images/codecs/codecs.h>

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

/// Feeds libjpeg from a file.
struct Source : jpeg_source_mgr {
  explicit Source(const std::string& path) : jpeg_source_mgr{}, file(path) {
    init_source = term_source = [](j_decompress_ptr) {};
    resync_to_restart = jpeg_resync_to_restart;
    fill_input_buffer = [](j_decompress_ptr jpeg) -> boolean {
      const std::string_view bytes = static_cast<Source*>(jpeg->src)->file.next();
      if (bytes.empty()) throw Error("the JPEG file is truncated");
      jpeg->src->next_input_byte = reinterpret_cast<const JOCTET*>(bytes.data());
      jpeg->src->bytes_in_buffer = bytes.size();
      return TRUE;
    };
    skip_input_data = [](j_decompress_ptr jpeg, auto count) {
      size_t left = count < 0 ? 0 : count;
      for (; left > jpeg->src->bytes_in_buffer; jpeg->src->fill_input_buffer(jpeg)) left -= jpeg->src->bytes_in_buffer;
      jpeg->src->next_input_byte += left;
      jpeg->src->bytes_in_buffer -= left;
    };
  }

  SequentialFile file;
};

class JpegDecoder : public Decoder {
 public:
  explicit JpegDecoder(const std::string& path) : source_(path) {
    constexpr int64_t kBestRatio = 4096;
    auto& jpeg = codec_.state;
    jpeg_create_decompress(&jpeg);
    jpeg.src = &source_;
    jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(&jpeg, TRUE);
    check_image_size(jpeg.image_width, jpeg.image_height, 8, source_.file.size(), kBestRatio);
    if (jpeg.num_components == 2 || jpeg.num_components > 4)
      throw Error("it has {} colour components", jpeg.num_components);
    header = {{static_cast<int>(jpeg.image_width), static_cast<int>(jpeg.image_height)},
              jpeg.num_components == 1 ? CV_8U : CV_8UC3};
    lossy = true;
    constexpr std::string_view kExif("Exif\0\0", 6);
    for (const auto* marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view bytes(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (bytes.starts_with(kExif)) orientation = exif_orientation(bytes.substr(kExif.size()));
    }
    // A progressive file's coefficients are all held, at 16 bits each.
    const size_t held_rows = jpeg_has_multiple_scans(&jpeg) != 0 ? jpeg.image_height + 32 : 32;
    working_bytes = held_rows * jpeg.image_width * jpeg.num_components * 2;
  }

  void read(cv::Mat& rows) override {
    auto& jpeg = codec_.state;
    if (jpeg.output_scanline == 0) jpeg_start_decompress(&jpeg);
    cv::Mat stored = jpeg.out_color_space == JCS_CMYK ? cv::Mat(rows.size(), CV_8UC4) : rows;
    for (int y = 0; y < rows.rows; ++y) {
      JSAMPROW row = stored.ptr(y);
      jpeg_read_scanlines(&jpeg, &row, 1);
    }
    if (jpeg.out_color_space == JCS_CMYK) cmyk_to_rgb(stored, jpeg.saw_Adobe_marker != 0).copyTo(rows);
  }

 private:
  Source source_;
  Codec<jpeg_decompress_struct> codec_;
};

/// Takes libjpeg's output to a file.
struct Destination : jpeg_destination_mgr {
  explicit Destination(OutputFile& to) : jpeg_destination_mgr{}, file(to) {
    init_destination = [](j_compress_ptr jpeg) { static_cast<Destination*>(jpeg->dest)->flush(0); };
    empty_output_buffer = [](j_compress_ptr jpeg) -> boolean {
      static_cast<Destination*>(jpeg->dest)->flush(kBytes);
      return TRUE;
    };
    term_destination = [](j_compress_ptr jpeg) {
      static_cast<Destination*>(jpeg->dest)->flush(kBytes - jpeg->dest->free_in_buffer);
    };
  }

  void flush(size_t bytes) {
    file.write(buffer.data(), bytes);
    next_output_byte = buffer.data();
    free_in_buffer = kBytes;
  }

  static constexpr size_t kBytes = 1 << 16;
  OutputFile& file;
  std::array<JOCTET, kBytes> buffer{};
};

class JpegEncoder : public Encoder {
 public:
  JpegEncoder(OutputFile& file, const RasterHeader& header) : destination_(file) {
    auto& jpeg = codec_.state;
    jpeg_create_compress(&jpeg);
    jpeg.dest = &destination_;
    jpeg.image_width = header.size.width;
    jpeg.image_height = header.size.height;
    jpeg.input_components = 3;
    jpeg.in_color_space = JCS_RGB;
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, 95, TRUE);
    jpeg_start_compress(&jpeg, TRUE);
  }

  void write(const cv::Mat& rows) override {
    for (int y = 0; y < rows.rows; ++y) {
      auto* row = const_cast<JSAMPROW>(rows.ptr(y));
      jpeg_write_scanlines(&codec_.state, &row, 1);
    }
  }

  void finish() override { jpeg_finish_compress(&codec_.state); }

 private:
  Destination destination_;
  Codec<jpeg_compress_struct> codec_;
};

}  // namespace

std::unique_ptr<Decoder> open_jpeg(const std::string& path) { return std::make_unique<JpegDecoder>(path); }

std::unique_ptr<Encoder> start_jpeg(OutputFile& file, const RasterHeader& header) {
  return std::make_unique<JpegEncoder>(file, header);
}

}  // namespace dyseg

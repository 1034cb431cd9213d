#include <webp/decode.h>
#include <webp/demux.h>

#include <dyseg/data/images/codecs/codecs.h>

namespace dyseg {
namespace {

const uint8_t* bytes_of(std::string_view text) { return reinterpret_cast<const uint8_t*>(text.data()); }

/// The parts of a file, which is held whole.
class Container {
 public:
  explicit Container(const InputFile& file) : bytes_(file.head(file.size())) {
    const WebPData data{bytes_of(bytes_), bytes_.size()};
    parts_.reset(WebPDemux(&data));
    if (!parts_) throw Error("the WebP file is damaged or truncated");
  }

  std::string_view exif() const {
    WebPChunkIterator chunk{};
    if (WebPDemuxGetChunk(parts_.get(), "EXIF", 1, &chunk) == 0) return {};
    const std::string_view bytes(reinterpret_cast<const char*>(chunk.chunk.bytes), chunk.chunk.size);
    return bytes.substr(bytes.starts_with(std::string_view("Exif\0\0", 6)) ? 6 : 0);
  }

  WebPData first_frame(cv::Size size) const {
    WebPIterator frame{};
    if (WebPDemuxGetFrame(parts_.get(), 1, &frame) == 0 || cv::Size(frame.width, frame.height) != size)
      throw Error("the WebP file's first frame does not fill it. Save it as PNG");
    return frame.fragment;
  }

 private:
  std::string bytes_;
  std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> parts_{nullptr, WebPDemuxDelete};
};

WebPBitstreamFeatures features_of(WebPData data) {
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(data.bytes, data.size, &features) != VP8_STATUS_OK)
    throw Error("the WebP file's header is damaged");
  return features;
}

class WebpDecoder : public Decoder {
 public:
  explicit WebpDecoder(const std::string& path) : file_(path) {
    constexpr uint64_t kMostBytes = uint64_t{1} << 28;
    constexpr int kLossless = 2;
    if (file_.size() > kMostBytes) throw Error("it has {} bytes; the limit for WebP is {}", file_.size(), kMostBytes);
    const std::string head = file_.head(64);
    WebPBitstreamFeatures features = features_of({bytes_of(head), head.size()});
    check_image_size(features.width, features.height, 0, 0, 1);
    header = {{features.width, features.height}, features.has_alpha != 0 ? CV_8UC4 : CV_8UC3};
    alpha = features.has_alpha != 0 ? Alpha::Certain : Alpha::None;
    if (features.has_animation != 0) remarks.emplace_back(kFurtherFrames);
    if (head.substr(12, 4) == "VP8X") {  // The extended form, whose orientation stands at its end.
      const Container container(file_);
      orientation = exif_orientation(container.exif());
      features = features_of(container.first_frame(header.size));
    }
    lossy = features.format != kLossless;
    in_bands = false;
    working_bytes = file_.size() + size_t{5} * header.size.width * header.size.height;
  }

  void read(cv::Mat& rows) override {
    const Container container(file_);
    const WebPData frame = container.first_frame(rows.size());
    const auto decode = rows.channels() == 4 ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
    if (decode(frame.bytes, frame.size, rows.data, rows.total() * rows.elemSize(), static_cast<int>(rows.step)) ==
        nullptr)
      throw Error("bad WebP data");
  }

 private:
  InputFile file_;
};

}  // namespace

std::unique_ptr<Decoder> open_webp(const std::string& path) { return std::make_unique<WebpDecoder>(path); }

}  // namespace dyseg

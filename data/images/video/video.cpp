#include <nlohmann/json.hpp>

#include <dyseg/data/images/files/file_format.h>
#include <dyseg/data/images/video/video.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kHowToInstall = "Videos need FFmpeg: install the package ffmpeg";
constexpr const char* kEntries =
    "stream=width,height,avg_frame_rate,r_frame_rate,sample_aspect_ratio,nb_frames:stream_side_data=rotation";
constexpr int kLongestSide = 16384;

Words operator+(Words first, const Words& more) {
  first.insert(first.end(), more.begin(), more.end());
  return first;
}

/// The prefix keeps a name from being taken for an address or a flag. A playlist could name other files.
Words input_words(const std::string& path) {
  return {
      "-v", "error",       "-protocol_whitelist", "file", "-format_whitelist", "mov,matroska,avi,mpeg,mpegts,asf,flv",
      "-i", "file:" + path};
}

/// "30000/1001", or "" unless both numbers are positive.
std::string fraction_in(const nlohmann::json& stream, const char* key, const char* separator) {
  const Words parts = split(stream.value(key, ""), separator);
  const bool is_positive = parts.size() == 2 && parse_integer(parts[0]) > 0 && parse_integer(parts[1]) > 0;
  return is_positive ? parts[0] + "/" + parts[1] : "";
}

VideoFacts facts_of(const nlohmann::json& stream) {
  VideoFacts facts{{stream.value("width", 0), stream.value("height", 0)},
                   fraction_in(stream, "avg_frame_rate", "/"),
                   fraction_in(stream, "sample_aspect_ratio", ":"),
                   parse_integer(stream.value("nb_frames", "")).value_or(0)};
  if (facts.rate.empty()) facts.rate = fraction_in(stream, "r_frame_rate", "/");
  if (facts.pixel_shape.empty()) facts.pixel_shape = "1/1";
  if (facts.rate.empty()) throw Error("it has no frame rate");
  if (facts.size.empty() || std::max(facts.size.width, facts.size.height) > kLongestSide)
    throw Error("its frames are {} x {}; the limit is {} a side", facts.size.width, facts.size.height, kLongestSide);
  for (const auto& data : stream.value("side_data_list", nlohmann::json::array())) {
    if (std::abs(std::lround(data.value("rotation", 0.0))) % 180 != 90) continue;
    std::swap(facts.size.width, facts.size.height);
    const Words shape = split(facts.pixel_shape, "/");
    facts.pixel_shape = shape[1] + "/" + shape[0];
  }
  return facts;
}

std::string size_text(cv::Size size) { return fmt::format("{}x{}", size.width, size.height); }

Words encoder_words(const OutputFile& file, const VideoFacts& like) {
  const bool is_even = like.size.width % 2 == 0 && like.size.height % 2 == 0;
  // Whichever encoder this FFmpeg has for MP4 takes its own of the settings of quality, and passes over the others.
  return {"ffmpeg",
          "-v",
          "error",
          "-f",
          "rawvideo",
          "-pixel_format",
          "rgb24",
          "-video_size",
          size_text(like.size),
          "-framerate",
          like.rate,
          "-i",
          "pipe:0",
          "-filter_threads",
          "1",
          "-vf",
          fmt::format("setsar={}:max=65535,scale=out_color_matrix=bt709", like.pixel_shape),
          "-colorspace",
          "bt709",
          "-pix_fmt",
          is_even ? "yuv420p" : "yuv444p",
          "-threads",
          "2",
          "-preset",
          "superfast",
          "-crf",
          "20",
          "-q:v",
          "3",
          "-f",
          "mp4",
          "-y",
          "file:" + file.temporary_path()};
}

}  // namespace

VideoFacts VideoFacts::of(const std::string& path) {
  return reading(path, [&] {
    ChildProcess probe(Words{"ffprobe"} + input_words(path) +
                           Words{"-select_streams", "V:0", "-of", "json", "-show_entries", kEntries},
                       kHowToInstall);
    std::string text(1 << 16, '\0');
    text.resize(probe.read(text.data(), text.size()));
    if (const std::string complaint = probe.finish(); !complaint.empty())
      throw Error("FFmpeg cannot read it: {}", complaint);
    const auto answer = nlohmann::json::parse(text, nullptr, false);
    if (!answer.contains("streams") || answer["streams"].empty()) throw Error("it has no pictures");
    return facts_of(answer["streams"][0]);
  });
}

size_t VideoFacts::program_bytes() const {
  constexpr size_t kOfPrograms = 112 << 20, kForEachPixel = 128;  // HEVC of 10 bits takes about 120.
  return kOfPrograms + kForEachPixel * size.area();
}

VideoReader::VideoReader(const std::string& path, const VideoFacts& facts)
    : path_(path),
      size_(facts.size),
      decoder_(Words{"ffmpeg", "-nostdin", "-xerror", "-threads", "2"} + input_words(path) +
                   Words{"-map", "0:V:0", "-vsync", "passthrough", "-filter_threads", "1", "-vf", "setpts=N/TB,settb=1",
                         "-enc_time_base", "1", "-s", size_text(size_), "-pix_fmt", "rgb24", "-threads", "1", "-f",
                         "rawvideo", "pipe:1"},
               kHowToInstall) {}

cv::Mat VideoReader::next() {
  cv::Mat frame(size_, CV_8UC3);
  const size_t count = decoder_.read(frame.data, 3 * frame.total());
  if (count == 3 * frame.total()) return frame;
  if (const std::string complaint = decoder_.finish(); !complaint.empty() || count > 0)
    throw DataFault(fault::kUnreadable, fmt::format("{}: it is damaged or truncated: {}", path_, complaint));
  return {};
}

VideoWriter::VideoWriter(const std::string& path, const VideoFacts& like)
    : path_(path), file_(path), encoder_(encoder_words(file_, like), kHowToInstall) {}

void VideoWriter::write(const cv::Mat& frame) {
  if (!encoder_.write(frame.data, 3 * frame.total()))
    throw Error("{}: FFmpeg cannot write it: {}", path_, encoder_.finish());
}

void VideoWriter::finish() {
  if (const std::string complaint = encoder_.finish(); !complaint.empty())
    throw Error("{}: FFmpeg cannot write it: {}", path_, complaint);
  file_.commit();
}

}  // namespace dyseg

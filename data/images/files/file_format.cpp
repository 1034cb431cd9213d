#include <algorithm>
#include <filesystem>

#include <dyseg/data/images/files/file_format.h>
#include <dyseg/data/images/files/file_part.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

using namespace std::string_view_literals;

constexpr size_t kHeadBytes = 352;
constexpr const char* kVideo =
    "a video, which only dyseg infer takes. To train on it, save its frames, as by: ffmpeg -i FILE frame_%06d.png";

bool ends_in(const std::string& path, std::initializer_list<std::string_view> endings) {
  const std::string name = lower_case(file_of(path));
  return std::ranges::any_of(endings, [&](std::string_view ending) { return name.ends_with(ending); });
}

bool holds_at(std::string_view head, size_t at, std::string_view bytes) {
  return head.size() > at && head.substr(at).starts_with(bytes);
}

Format plain_format_of(std::string_view bytes) {
  const std::string_view head = bytes.substr(0, 16);
  if (head.starts_with("\x89PNG")) return Format::Png;
  if (head.starts_with("\xff\xd8")) return Format::Jpeg;
  if (head.starts_with("RIFF") && head.find("WEBP") == 8) return Format::Webp;
  const bool is_binary = head.find('\0') != std::string::npos;  // A list of files may start with the same letters.
  if (is_binary && head.starts_with("BM")) return Format::Bmp;
  return is_binary && (head.starts_with("II") || head.starts_with("MM")) ? Format::Tiff : Format::Unknown;
}

const char* other_kind_of(const std::string& path) {
  struct Signature {
    size_t at;
    std::string_view bytes;
    const char* kind;
  };
  constexpr const char* kPhoto = "a HEIF or AVIF image. Convert it to PNG first";
  constexpr const char* kVolume =
      "a volume in another format than NIfTI. Convert it first, as by: c3d FILE -o out.nii.gz";
  constexpr Signature kSignatures[] = {
      {4, "ftyphe", kPhoto},
      {4, "ftypmif1", kPhoto},
      {4, "ftypavi", kPhoto},
      {4, "ftyp", kVideo},
      {8, "AVI LIST", kVideo},
      {0, "\x1a\x45\xdf\xa3", kVideo},
      {344, "ni1\0"sv, kVolume},
      {0, "NRRD000", kVolume},
      {0, "ObjectType = ", kVolume},
      {128, "DICM", "a DICOM file. Convert its series to NIfTI first, as by: dcm2niix -z y FOLDER"},
      {0, "GIF8", "a GIF image. Convert it to PNG first"},
      {0, "%PDF-", "a PDF document. Save its pages as PNG files first"},
      {0, "PK\3\4", "a zip archive. Unpack it first"},
      {0, "\x1f\x8b", "compressed with gzip. Unpack it first"}};
  const std::string head = InputFile(path).head(kHeadBytes);
  for (const auto& [at, bytes, kind] : kSignatures) {
    const bool is_words = at == 128 && head.find('\0') == std::string::npos;  // A list may name a folder DICM.
    if (!is_words && holds_at(head, at, bytes)) return kind;
  }
  return nullptr;
}

}  // namespace

Format format_by_content(const std::string& path) {
  const std::string head = InputFile(path).head(kHeadBytes);
  // A DICOM file may start as a TIFF does, and then is one.
  if (const Format plain = plain_format_of(head); plain != Format::Unknown) return plain;
  if (holds_at(head, 344, "n+1\0"sv) || holds_at(head, 4, "n+2\0"sv) ||
      (head.starts_with("\x1f\x8b") && ends_in(path, {".nii.gz", ".nii"})))
    return Format::Nifti;
  const bool is_jpeg_2000 = holds_at(head, 4, "jP  \r\n") || head.starts_with("\xff\x4f\xff\x51");
  return is_jpeg_2000 || head.find("<VRTDataset") != std::string::npos ? Format::ForGdal : Format::Unknown;
}

Format format_to_write(const std::string& path) {
  if (ends_in(path, {".png"})) return Format::Png;
  if (ends_in(path, {".jpg", ".jpeg"})) return Format::Jpeg;
  if (ends_in(path, {".bmp"})) return Format::Bmp;
  return ends_in(path, {".tif", ".tiff"}) ? Format::Tiff : Format::Unknown;
}

std::string extension_for(std::string_view bytes) {
  constexpr const char* kByFormat[] = {"", ".png", ".jpg", ".bmp", ".tif", ".webp"};
  return kByFormat[static_cast<int>(plain_format_of(bytes))];
}

bool has_flat_extension(const std::string& path) {
  return ends_in(path, {".png", ".jpg", ".jpeg", ".jfif", ".jpe", ".bmp", ".dib", ".webp", ".jp2", ".j2k", ".vrt"});
}

bool has_image_extension(const std::string& path) {
  return has_flat_extension(path) || ends_in(path, {".tif", ".tiff", ".btf", ".nii", ".nii.gz"});
}

bool has_vector_extension(const std::string& path) { return ends_in(path, {".geojson", ".gpkg", ".shp"}); }

bool has_video_extension(const std::string& path) {
  return ends_in(path,
                 {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv", ".mts", ".m2ts"});
}

bool is_video(const std::string& path) {
  if (has_video_extension(path)) return true;
  if (has_image_extension(path)) return false;
  const char* kind = other_kind_of(path);
  return kind != nullptr && std::string_view(kind) == kVideo;
}

std::string other_format_of(const std::string& path) {
  const char* kind = other_kind_of(path);
  return kind == nullptr ? "" : fmt::format("the file is {}", kind);
}

std::string naming(const std::string& path, const Error& error) {
  return std::string_view(error.what()).starts_with(path) ? error.what() : fmt::format("{}: {}", path, error.what());
}

}  // namespace dyseg

// What kind of file a name or its first bytes show.
#pragma once

#include <string>

#include <dyseg/data/images/fault.h>

namespace dyseg {

enum class Format { Unknown, Png, Jpeg, Bmp, Tiff, Webp, Nifti, ForGdal };
constexpr const char* kImageFormats = "PNG, JPEG, BMP, TIFF, WebP, NIfTI, JPEG 2000 or VRT";

Format format_by_content(const std::string& path);
Format format_to_write(const std::string& path);
inline bool has_image_signature(const std::string& path) { return format_by_content(path) != Format::Unknown; }
inline bool can_write_image(const std::string& path) { return format_to_write(path) != Format::Unknown; }
/// ".png", or "" if the bytes are no plain image.
std::string extension_for(std::string_view bytes);

bool has_image_extension(const std::string& path);
/// Whether the name is that of a format which never holds slices.
bool has_flat_extension(const std::string& path);
/// GeoJSON, GeoPackage or Shapefile.
bool has_vector_extension(const std::string& path);
bool has_video_extension(const std::string& path);
/// By its name or its content.
bool is_video(const std::string& path);

/// For a kind of file that is not read as an image: what it is, and what to do. Otherwise empty.
std::string other_format_of(const std::string& path);

/// Messages from the file system name the file already.
std::string naming(const std::string& path, const Error& error);

/// Turns the Errors of `action` into a DataFault that names the file.
template <class Action>
auto reading(const std::string& path, const Action& action) {
  try {
    return action();
  } catch (const DataFault&) {
    throw;
  } catch (const Error& error) {
    throw DataFault(fault::kUnreadable, naming(path, error));
  }
}

}  // namespace dyseg

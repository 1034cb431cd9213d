#include <opencv2/core.hpp>

#include <dyseg/data/annotations/image_finder.h>
#include <dyseg/data/images/image_file.h>

namespace dyseg {

namespace fs = std::filesystem;

namespace {

/// CVAT names a video's frames without their extension. Empty if there is no such image.
fs::path image_at(const fs::path& path) {
  for (const char* ending : {"", ".png", ".PNG", ".jpg", ".JPG", ".jpeg", ".JPEG"}) {
    fs::path file = path.string() + ending;
    if (std::error_code ignored; fs::is_regular_file(file, ignored) && has_image_signature(file)) return file;
    if (has_image_extension(path)) break;
  }
  return {};
}

/// Label Studio puts eight hexadecimal digits and a dash before the name of an upload.
std::string as_uploaded(const std::string& name) {
  return name.find_first_not_of("0123456789abcdef") == 8 && name[8] == '-' ? name.substr(9) : name;
}

/// labelme embeds a copy, which may be compressed anew, or have 8 bits and three bands where the file has more.
bool is_original_of(const fs::path& file, const std::string& embedded, bool has_own_name) {
  constexpr double kMostLossOfJpeg = 6;  // Grey levels, in the mean.
  try {
    const FileInMemory bytes(embedded);
    ImageReader copy(bytes.path(), {});
    const RasterReader raster(file);
    if (raster.size() != copy.size()) return false;
    const int type = raster.stored().header.type;
    if (CV_MAT_DEPTH(type) != CV_8U || CV_MAT_CN(type) > 4 || copy.type() != CV_8UC3) return has_own_name;
    ImageReader original(file, {});
    double difference = 0;
    for (int64_t y = 0; y < copy.size().height; ++y)
      difference += cv::norm(copy.next(1), original.next(1), cv::NORM_L1);
    const double allowed = has_own_name && copy.raster().stored().lossy ? kMostLossOfJpeg : 0;
    return difference <= allowed * 3 * static_cast<double>(copy.size().area());
  } catch (const DataFault&) {
    return has_own_name;
  }
}

}  // namespace

fs::path ImageFinder::name_below_root(const fs::path& path) const {
  fs::path name;
  for (const fs::path& part : fs::path(relative_to(path, images_.empty() ? root_ : images_)).relative_path()) {
    if (part != ".." && part != "images") name /= part;
  }
  if (!has_image_extension(name)) name += extension_for(InputFile(path).head(16));
  return name;
}

// By its whole path wherever that is found, before its last part is tried.
fs::path ImageFinder::find_file(const Annotation& annotation, const fs::path& named) const {
  const fs::path folder = fs::path(annotation.source).parent_path();
  std::vector<fs::path> places;
  for (const fs::path& place : {images_.empty() ? folder : fs::path(images_), folder / "images", folder / "../images"})
    places.insert(places.end(), {place / annotation.subset, place});
  if (!annotation.subset.empty()) places.push_back(folder / ".." / annotation.subset);
  for (const fs::path& name : {named, named.filename(), fs::path(as_uploaded(named.filename()))}) {
    for (const fs::path& place : places) {
      if (fs::path file = image_at(place / name); !file.empty()) return file;
    }
  }
  return {};
}

ImportedSet::Image ImageFinder::of(const Annotation& annotation) const {
  const fs::path named = annotation.image;
  if (annotation.image_data.empty()) {
    if (const fs::path file = find_file(annotation, named); !file.empty()) return at(file);
    throw InputError("{}: the image '{}' was not found. Name its folder with --images", annotation.source,
                     annotation.image);
  }
  const fs::path source = annotation.source;
  for (const fs::path& name : {named, source.filename().replace_extension(named.extension())}) {
    const fs::path file = find_file(annotation, name);
    if (!file.empty() && is_original_of(file, annotation.image_data, file.stem() == source.stem())) return at(file);
  }
  const std::string extension = extension_for(annotation.image_data);
  if (extension.empty())
    throw InputError(
        "{}: the image '{}' was not found, and the embedded one is no {} file. Name its folder with --images",
        annotation.source, annotation.image, kImageFormats);
  return {"", annotation.image_data, name_below_root(fs::path(source).replace_extension(extension))};
}

}  // namespace dyseg

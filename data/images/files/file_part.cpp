#include <array>
#include <filesystem>

#include <fmt/core.h>
#include <sys/stat.h>

#include <dyseg/data/images/files/file_part.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

using Interval = FilePart::Interval;

std::optional<int64_t> position_of(std::string_view text) {
  constexpr size_t kMostDigits = 9;
  if (text.size() > kMostDigits || text.find_first_not_of("0123456789") != std::string::npos) return std::nullopt;
  return parse_integer(text);
}

std::optional<Interval> interval_of(std::string_view text) {
  const size_t colon = text.find(':');
  const auto first = position_of(text.substr(0, colon));
  if (!first) return std::nullopt;
  const auto end = colon == std::string::npos ? *first + 1 : position_of(text.substr(colon + 1));
  return end && *end > *first ? std::optional(Interval{*first, *end}) : std::nullopt;
}

bool take_field(FilePart& part, std::string_view field) {
  const size_t equals = field.find('=');
  if (equals == std::string::npos) return false;
  const std::string key = lower_case(field.substr(0, equals));
  const std::string_view value = field.substr(equals + 1);
  if (const auto plane = plane_named(value); plane && key == "plane") {
    part.plane = *plane;
    return true;
  }
  std::optional<Interval>* place = key == "slice" ? &part.slices
                                   : key == "x"   ? &part.x
                                   : key == "y"   ? &part.y
                                                  : nullptr;
  if (place == nullptr || place->has_value()) return false;
  *place = interval_of(value);
  return place->has_value();
}

std::string field_of(const char* key, const std::optional<Interval>& range) {
  if (!range) return "";
  return range->count() == 1 ? fmt::format("#{}={}", key, range->first)
                             : fmt::format("#{}={}:{}", key, range->first, range->end);
}

}  // namespace

const char* name_of(SlicePlane plane) { return std::array{"axial", "coronal", "sagittal"}[static_cast<int>(plane)]; }

std::optional<SlicePlane> plane_named(std::string_view name) {
  for (const SlicePlane plane : {SlicePlane::Axial, SlicePlane::Coronal, SlicePlane::Sagittal}) {
    if (lower_case(name) == name_of(plane)) return plane;
  }
  return std::nullopt;
}

FilePart FilePart::parse(const std::string& name) {
  FilePart part{name};
  for (size_t mark = 0; (mark = part.file.rfind('#')) != std::string::npos;) {
    if (!take_field(part, std::string_view(part.file).substr(mark + 1))) break;
    part.file.resize(mark);
  }
  return part;
}

std::string FilePart::name() const {
  return file + field_of("slice", slices) + field_of("x", x) + field_of("y", y) +
         (plane == SlicePlane::Axial ? "" : fmt::format("#plane={}", name_of(plane)));
}

Box FilePart::window_in(Size2 whole) const {
  const Interval rows = y.value_or(Interval{0, whole.height});
  const Interval columns = x.value_or(Interval{0, whole.width});
  return {rows.first, columns.first, rows.count(), columns.count()};
}

FilePart FilePart::narrowed(const Box& box) const {
  const Box own = window_in(1);
  return {file, slices, Interval{own.left + box.left, own.left + box.right()},
          Interval{own.top + box.top, own.top + box.bottom()}, plane};
}

std::string without_extension(const std::string& path) {
  std::filesystem::path rest = std::filesystem::path(path).replace_extension();
  const std::string inner = lower_case(rest.extension().string());
  return inner == ".nii" || inner == ".ome" ? rest.replace_extension() : rest;
}

std::string identity_of_file(const std::string& path) {
  struct stat status {};
  stat(path.c_str(), &status);
  // The change time also moves when a copy keeps the old modification time.
  return fmt::format("{} {} {} {}.{}\n", std::filesystem::path(path).filename().string(), status.st_ino, status.st_size,
                     status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

}  // namespace dyseg

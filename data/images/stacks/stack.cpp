#include <algorithm>

#include <opencv2/core.hpp>

#include <dyseg/data/images/cache/file_facts.h>
#include <dyseg/data/images/files/file_format.h>
#include <dyseg/data/images/stacks/stack.h>

namespace dyseg {

int64_t Stack::neighbor(int64_t index, int64_t steps) const {
  return index / depth * depth + std::clamp<int64_t>(index % depth + steps, 0, depth - 1);
}

std::optional<std::string> Stack::mismatch(const Stack& other) const {
  if (!corners || !other.corners) return std::nullopt;
  for (size_t i = 0; i < corners->size(); ++i) {
    const cv::Vec3d own = (*corners)[i];
    const cv::Vec3d theirs = (*other.corners)[i];
    if (cv::norm(own - theirs) > 0.75 * std::min({spacing.x, spacing.y, spacing.z})) {
      return fmt::format("a corner at ({:.5g}, {:.5g}, {:.5g}) lies at ({:.5g}, {:.5g}, {:.5g})", own[0], own[1],
                         own[2], theirs[0], theirs[1], theirs[2]);
    }
  }
  return std::nullopt;
}

std::shared_ptr<const Stack> open_stack(const std::string& file, SlicePlane plane, int64_t wanted_bands) {
  static FileFacts<std::shared_ptr<const Stack>> stacks(256);
  return reading(file, [&]() -> std::shared_ptr<const Stack> {
    const Format format = format_by_content(file);
    if (format != Format::Tiff && format != Format::Nifti) return nullptr;
    return stacks.get(file, fmt::format("{} {}", name_of(plane), wanted_bands), [&] {
      return format == Format::Tiff ? open_tiff_stack(file, wanted_bands) : open_nifti(file, plane, wanted_bands);
    });
  });
}

std::shared_ptr<const Stack> open_sliced(const FilePart& part, int64_t wanted_bands) {
  auto stack = open_stack(part.file, part.plane, wanted_bands);
  // Pages that are numbered are slices.
  if (stack && part.slices && stack->count() == 1 && !stack->is_nifti) stack = open_stack(part.file);
  return stack && (stack->count() > 1 || stack->is_nifti) ? stack : nullptr;
}

FilePart::Interval slices_of(const FilePart& part, const Stack& stack) {
  if (part.slices && part.slices->end > stack.count())
    throw DataFault(fault::kListing,
                    fmt::format("{}: the file has only slices 0 to {}", part.name(), stack.count() - 1));
  return part.slices.value_or(FilePart::Interval{0, stack.count()});
}

}  // namespace dyseg

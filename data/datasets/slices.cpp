#include <dyseg/data/datasets/slices.h>

namespace dyseg {
namespace {

int64_t count_of(const FilePart& part, const std::shared_ptr<const Stack>& stack) {
  return stack ? slices_of(part, *stack).count() : 1;
}

}  // namespace

std::vector<FilePair> pictures_of(const FilePair& files, const ImageCoding& coding) {
  FilePart image = FilePart::parse(files.image);
  const auto stack = stack_of(files.image, coding);
  if (stack && stack->is_nifti && image.plane == SlicePlane::Axial) image.plane = coding.form.plane;
  FilePart label = FilePart::parse(files.label);
  if (!label.slices && !label.has_window()) label = image.of_file(label.file);
  label.plane = image.plane;
  const bool has_label = !files.label.empty();
  const auto labels =
      has_label && !has_flat_extension(label.file) && !has_vector_extension(label.file) ? open_sliced(label) : nullptr;
  if (!labels) label.slices.reset();  // One slice may have a label of its own.
  const bool names_its_own = label.slices != image.slices;
  const auto counted = [&](const FilePart& part, const auto& its_stack) {
    return count_of(names_its_own ? part : FilePart{}, its_stack);
  };
  if (has_label && counted(image, stack) != counted(label, labels)) {
    throw DataFault(fault::kSlices, fmt::format("{} has {}, but its label {} has {}", files.image,
                                                counted(image, stack), files.label, counted(label, labels)));
  }
  std::vector<FilePair> pictures;
  for (int64_t i = 0; i < count_of(image, stack); ++i) {
    const auto name = [&](const FilePart& part, const auto& its_stack) {
      return (its_stack ? part.at_slice(slices_of(part, *its_stack).first + i) : part).name();
    };
    pictures.push_back({name(image, stack), has_label ? name(label, labels) : ""});
  }
  return pictures;
}

std::vector<int64_t> expand_stacks(Listing& listing, const ImageCoding& coding) {
  std::vector<int64_t> starts;
  std::vector<FilePair> all;
  all.reserve(listing.pairs.size());
  for (FilePair& files : listing.pairs) {
    try {
      std::vector<FilePair> pictures = pictures_of(files, coding);
      const auto stack = pictures.size() > 1 ? stack_of(files.image, coding) : nullptr;
      const int64_t first = stack ? slices_of(FilePart::parse(files.image), *stack).first : 0;
      for (int64_t i = 0; i < std::ssize(pictures); ++i) {
        if (i == 0 || (first + i) % stack->depth == 0) starts.push_back(std::ssize(all));
        all.push_back(std::move(pictures[i]));
      }
      files = {};
    } catch (const DataFault& fault) {
      if (&fault.kind() != &fault::kUnreadable) {
        listing.faults.emplace_back(fault.what());
        continue;
      }
      starts.push_back(std::ssize(all));
      all.push_back(std::move(files));
    }
  }
  starts.push_back(std::ssize(all));
  listing.pairs = std::move(all);
  return starts;
}

}  // namespace dyseg

#include <dyseg/engine/jobs/infer/results.h>
#include <dyseg/engine/support/progress.h>

namespace dyseg {
namespace {

/// For the writers' buffers: a NIfTI's hold a few slices or planes.
size_t writing_bytes(const Stack& stack, Size2 size) {
  constexpr size_t kForEachVoxel = 16;
  return stack.is_nifti ? kForEachVoxel * std::max(size.area(), stack.depth * std::max(size.height, size.width)) : 0;
}

FilePart slice_of(const InferInput& input, const Results& results, int64_t index) {
  FilePart part = FilePart::parse(input.path).at_slice(index);
  if (part.plane == SlicePlane::Axial) part.plane = results.coding.form.plane;
  return part;
}

void segment_stack(const OpenedInput& opened, Segmenter& segmenter, Results& results,
                   const std::optional<AreaCounts>& areas) {
  const InferInput& input = *opened.input;
  const auto stack = stack_of(input.path, results.coding);
  const Size2 size = opened.picture.facts.size;
  // A file that is known by its content alone gets its kind's usual name.
  const bool is_named_well = stack->is_nifti ? !can_write_image(input.own_kind_name())
                                             : format_to_write(input.own_kind_name()) == Format::Tiff;
  const std::string name = is_named_well ? input.own_kind_name() : input.stem + (stack->is_nifti ? ".nii" : ".tif");
  RasterWriter mask(results.path(kMaskFolder, name),
                    results.mask_header(size, ImageReader(opened.picture.path, results.coding).may_lack_data()),
                    *stack);
  RasterWriter overlay(results.path(kOverlayFolder, name), {to_cv(size), CV_8UC3}, *stack);
  std::optional<SliceAreas> by_slice;
  std::optional<ObjectTable> objects;
  if (areas) by_slice.emplace(results, input.stem, stack->depth, stack->spacing);
  if (results.options.save_objects)
    objects.emplace(results, input.stem, stack->depth, size, stack->spacing, stack->frames > 1);

  const Progress progress("slices", stack->count());
  for (int64_t index = 0; index < stack->count(); ++index) {
    const ImageJob slice{slice_of(input, results, index).name(), opened.picture.facts};
    segment_picture(segmenter, slice, {0, opened.held_bytes}, results, fmt::format("{}/{:06}", input.stem, index),
                    [&](const ResultRows& rows) {
                      if (areas) areas->add(rows.ids, results.task.layout(), rows.top, std::nullopt);
                      if (by_slice) by_slice->add(rows);
                      if (objects) objects->add(rows);
                      mask.write(rows.ids);
                      overlay.write(rows.overlay);
                    });
    if (by_slice) by_slice->end_slice();
    progress.update(index + 1);
  }
  mask.finish();
  overlay.finish();
  if (by_slice) by_slice->finish();
  if (objects) objects->finish();
  clear_decoded_cache();
}

}  // namespace

OpenedInput open_stack_input(const InferInput& input, const Results& results) {
  const auto stack = stack_of(input.path, results.coding);
  if (const FilePart part = FilePart::parse(input.path); part.slices || part.has_window())
    throw InputError("{}: a stack's result is as large as the stack. Name the whole file, or one slice.", input.path);
  if (results.polygons || results.task.layout().channels() > 1)
    throw InputError(
        "{}: a stack's result has no polygons and no overlapping classes. Name its slices one by one, as in {}#slice=0",
        input.path, input.path);
  const std::string first = slice_of(input, results, 0).name();
  const ImageReader image(first, results.coding);
  return {&input,
          {first, ImageFacts(image)},
          writing_bytes(*stack, image.size()) + ObjectTable::bytes_for(results, stack->depth, image.size()),
          segment_stack};
}

}  // namespace dyseg

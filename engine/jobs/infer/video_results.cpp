#include <future>

#include <dyseg/data/images/video/video.h>
#include <dyseg/engine/jobs/infer/results.h>
#include <dyseg/engine/support/progress.h>

namespace dyseg {
namespace {

cv::Mat as_the_model_sees(const cv::Mat& rgb, const ImageCoding& coding) {
  if (rgb.empty()) return rgb;
  HeldStack frame(coding);
  frame.add(coding.bands() == 1 ? grey_of(rgb) : rgb, {});
  return frame.image(0);
}

/// While the model has one frame, the next is decoded and the last is encoded.
void segment_video(const OpenedInput& opened, Segmenter& segmenter, Results& results,
                   const std::optional<AreaCounts>& areas) {
  const InferInput& input = *opened.input;
  const VideoFacts facts = VideoFacts::of(input.path);
  const Size2 size = opened.picture.facts.size;
  VideoReader reader(input.path, facts);
  VideoWriter writer(
      results.path(kOverlayFolder, input.extension == ".mp4" ? input.own_kind_name() : input.stem + ".mp4"), facts);
  SliceAreas by_frame(results, input.stem, 1, {});
  std::optional<ObjectTable> objects;
  if (results.options.save_objects) objects.emplace(results, input.stem, 1, size, Spacing(), true);
  if (results.coding.form.neighbors > 0)
    results.remarks.add("The model looks at neighbouring slices. A frame stands in for them itself.", input.path);

  const auto read_ahead = [&] {
    return std::async(std::launch::async, [&] { return as_the_model_sees(reader.next(), results.coding); });
  };
  std::future<cv::Mat> next = read_ahead();
  std::future<void> writing;
  const Progress progress("frames", facts.stated_frames);
  int64_t count = 0;
  for (cv::Mat pixels; !(pixels = next.get()).empty(); progress.update(std::min(++count, facts.stated_frames))) {
    next = read_ahead();
    const std::string stem = fmt::format("{}/{:06}", input.stem, count);
    const cv::Mat overlay(facts.size, CV_8UC3);
    std::optional<RasterWriter> mask;
    if (results.options.save_masks)
      mask.emplace(results.path(kMaskFolder, stem + ".png"), results.mask_header(size, false));
    segment_picture(segmenter, {input.path, opened.picture.facts, pixels}, {0, opened.held_bytes}, results, stem,
                    [&](const ResultRows& rows) {
                      if (areas) areas->add(rows.ids, results.task.layout(), rows.top, std::nullopt);
                      if (objects) objects->add(rows);
                      if (mask) mask->write(side_by_side(rows.ids));
                      by_frame.add(rows);
                      rows.overlay.copyTo(overlay(to_cv(Box{rows.top, 0, rows.ids.rows, size.width})));
                    });
    by_frame.end_slice();
    if (mask) mask->finish();
    if (writing.valid()) writing.get();
    writing = std::async(std::launch::async, [&writer, overlay] { writer.write(overlay); });
  }
  if (count == 0) throw InputError("{}: it has no frames", input.path);
  writing.get();
  writer.finish();
  by_frame.finish();
  if (objects) objects->finish();
}

}  // namespace

OpenedInput open_video_input(const InferInput& input, const Results& results) {
  const ImageCoding& coding = results.coding;
  if (coding.bands() != 1 && coding.bands() != 3)
    throw InputError("{}: a video is RGB, but the model takes {} bands", input.path, coding.bands());
  if (results.polygons)
    throw InputError("{}: a video's result has no polygons. Use --save_masks or --save_objects.", input.path);
  const VideoFacts facts = VideoFacts::of(input.path);
  const Size2 size(facts.size.height, facts.size.width);
  const int type = CV_MAKETYPE(coding.range.empty() ? CV_8U : CV_32F, static_cast<int>(coding.channels));
  const size_t of_frames = size.area() * (3 * CV_ELEM_SIZE(type) + 3 * CV_ELEM_SIZE(CV_8UC3));
  return {&input,
          {input.path, {size, type}},
          facts.program_bytes() + of_frames + ObjectTable::bytes_for(results, 1, size),
          segment_video};
}

}  // namespace dyseg

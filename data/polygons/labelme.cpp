// labelme has no holes, but later shapes cover earlier ones. So what lies in a hole comes after the shape around it.
#include <dyseg/data/polygons/formats.h>
#include <dyseg/framework/value.h>

namespace dyseg {
namespace {

class LabelmeShapes : public Shapes {
 public:
  LabelmeShapes(const PolygonJob& job, MaskSource source)
      : job_(job),
        source_(std::move(source)),
        path_(fmt::format("{}/{}.json", job.folder, source_.name)),
        shapes_(path_) {}

  void add(const MaskPatch& patch) override {
    const cv::Rect bounds = patch.bounds();
    const bool may_fill_a_hole = (bounds & cv::Rect({1, 1}, source_.size - cv::Size(2, 2))) == bounds;
    if (job_.is_too_small(patch) || (job_.is_background(patch.value) && !may_fill_a_hole)) return;
    std::string points;
    for (const cv::Point& point : simplified(inner_pixels_of(rings_of(patch, INT64_MAX)[0]), job_.options.tolerance))
      points += fmt::format("{}[{}, {}]", points.empty() ? "" : ", ", point.x, point.y);
    shapes_.add(
        fmt::format(R"({{"label": {}, "shape_type": "polygon", "group_id": null, "flags": {{}}, "points": [{}]}})",
                    json_quoted(patch.value < job_.names.size() ? job_.names[patch.value] : "__ignore__"), points));
  }

  void finish() override {
    OutputFile file(path_);
    file.write(fmt::format(
        R"({{"version": "5.0.0", "flags": {{}}, "imagePath": {}, "imageData": null, "imageHeight": {}, "imageWidth": {}, {}, "shapes": [)",
        path_from(path_, source_.image), source_.size.height, source_.size.width, job_.classes_entry()));
    shapes_.copy_to(file, false);
    file.write("]}\n");
    file.commit();
  }

 private:
  const PolygonJob& job_;
  MaskSource source_;
  std::string path_;
  WaitingItems shapes_;
};

class LabelmeFiles : public PolygonFiles {
 public:
  explicit LabelmeFiles(PolygonJob job) : job_(std::move(job)) {}
  std::unique_ptr<Shapes> start(const MaskSource& source, Remarks& /*remarks*/) override {
    return std::make_unique<LabelmeShapes>(job_, source);
  }

 private:
  PolygonJob job_;
};

}  // namespace

std::unique_ptr<PolygonFiles> open_labelme_files(PolygonJob job) {
  return std::make_unique<LabelmeFiles>(std::move(job));
}

}  // namespace dyseg

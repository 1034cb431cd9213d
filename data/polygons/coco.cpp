// One file for all images. COCO's polygons have no holes, so a slit leads to each.
#include <dyseg/data/polygons/formats.h>
#include <dyseg/framework/support/text.h>
#include <dyseg/framework/value.h>

namespace dyseg {
namespace {

class CocoFile : public PolygonFiles {
 public:
  CocoFile(PolygonJob job, int number)
      : job_(std::move(job)),
        path_(fmt::format("{}/annotations{}.json", job_.folder, number == 0 ? "" : fmt::format("_{}", number))),
        file_(path_),
        images_(path_ + ".images") {
    std::vector<std::string> categories;
    for (size_t id = job_.is_background(0) ? 1 : 0; id < job_.names.size(); ++id)
      categories.push_back(
          fmt::format(R"({{"id": {}, "name": {}, "supercategory": ""}})", id, json_quoted(job_.names[id])));
    file_.write(fmt::format(
        R"({{"info": {{"description": "Predicted by dyseg"}}, "licenses": [], {}, "categories": [{}], "annotations": [)",
        job_.classes_entry(), join(categories)));
  }

  std::unique_ptr<Shapes> start(const MaskSource& source, Remarks& /*remarks*/) override {
    return std::make_unique<Annotations>(*this, source);
  }

  void finish() override {
    file_.write(R"(], "images": [)");
    images_.copy_to(file_, false);
    file_.write("]}\n");
    file_.commit();
  }

 private:
  class Annotations : public Shapes {
   public:
    Annotations(CocoFile& all, MaskSource source)
        : all_(all), source_(std::move(source)), id_(++all.last_image_), own_(all.path_) {}

    void add(const MaskPatch& patch) override {
      const PolygonJob& job = all_.job_;
      if (job.leaves_out(patch)) return;
      const Ring ring = simplified(slit_ring_of(patch, job.options.min_area), job.options.tolerance);
      std::string points;
      for (const cv::Point& point : ring)
        points += fmt::format("{}{}, {}", points.empty() ? "" : ", ", point.x, point.y);
      const cv::Rect box = patch.bounds();
      own_.add(fmt::format(
          R"({{"id": {}, "image_id": {}, "category_id": {}, "iscrowd": 0, "area": {}, "bbox": [{}, {}, {}, {}], "segmentation": [[{}]]}})",
          ++all_.last_annotation_, id_, patch.value, area_of(ring), box.x, box.y, box.width, box.height, points));
    }

    void finish() override {
      all_.has_annotations_ = own_.copy_to(all_.file_, all_.has_annotations_);
      all_.images_.add(fmt::format(R"({{"id": {}, "file_name": {}, "width": {}, "height": {}}})", id_,
                                   path_from(all_.path_, source_.image), source_.size.width, source_.size.height));
    }

   private:
    CocoFile& all_;
    MaskSource source_;
    int64_t id_;
    WaitingItems own_;
  };

  PolygonJob job_;
  std::string path_;
  OutputFile file_;
  WaitingItems images_;
  int64_t last_image_ = 0, last_annotation_ = 0;
  bool has_annotations_ = false;
};

}  // namespace

std::unique_ptr<PolygonFiles> open_coco_file(PolygonJob job, int number) {
  return std::make_unique<CocoFile>(std::move(job), number);
}

}  // namespace dyseg

#include <filesystem>

#include <opencv2/core.hpp>

#include <dyseg/data/datasets/class_table.h>
#include <dyseg/data/polygons/formats.h>
#include <dyseg/framework/support/text.h>
#include <dyseg/framework/value.h>

namespace dyseg {

bool PolygonJob::is_background(uint16_t id) const { return id == 0 && is_background_name(names[0]); }

std::string PolygonJob::classes_entry() const {
  std::vector<std::string> quoted(names.size());
  std::ranges::transform(names, quoted.begin(), json_quoted);
  return fmt::format(R"("dyseg_classes": [{}])", join(quoted));
}

void WaitingItems::add(const std::string& item) {
  const uint64_t length = item.size();
  file_.write(item);
  file_.write(&length, sizeof length);
  bytes_ += length + sizeof length;
}

bool WaitingItems::copy_to(OutputFile& output, bool has_items) {
  file_.seek(0);  // That empties its buffer.
  const InputFile items(file_.temporary_path());
  std::string item;
  for (uint64_t length = 0; bytes_ > 0; has_items = true) {
    items.read(bytes_ -= sizeof length, &length, sizeof length);
    item.resize(length);
    items.read(bytes_ -= length, item.data(), length);
    output.write(has_items ? ",\n" : "\n");
    output.write(item);
  }
  return has_items;
}

std::string path_from(const std::string& file, const std::string& image) {
  namespace fs = std::filesystem;
  const auto real_folder = [](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(path).parent_path());
  };
  return json_quoted((real_folder(image) / fs::path(image).filename()).lexically_relative(real_folder(file)));
}

std::unique_ptr<PolygonFiles> PolygonFiles::open(const PolygonOptions& options, const std::string& save_dir,
                                                 const std::vector<std::string>& class_names, const LabelLayout& layout,
                                                 int number) {
  if (!(options.tolerance >= 0 && options.tolerance <= 1e6) || options.min_area < 0)
    throw InputError("--tolerance and --min_area take a count of pixels, from 0 on");
  const std::string format = lower_case(options.format);
  PolygonJob job{options, fmt::format("{}/{}", save_dir, format), class_names};
  if (format == "coco") return open_coco_file(std::move(job), number);
  if (format == "geojson") return open_geojson_files(std::move(job));
  if (format != "labelme") throw InputError("--format must be labelme, coco or geojson, found '{}'", options.format);
  if (layout.channels() > 1)
    throw InputError(
        "in labelme's files a pixel has one class, but this model gives several. Use --format coco or geojson.");
  return open_labelme_files(std::move(job));
}

PolygonWriter::PolygonWriter(PolygonFiles& files, const MaskSource& source, const LabelLayout& layout, Remarks& remarks,
                             size_t most_runs)
    : shapes_(files.start(source, remarks)) {
  const int count = layout.channels();
  finders_.reserve(count);
  for (int plane = 0; plane < count; ++plane) {
    const auto take = [&shapes = *shapes_, &remarks, image = source.image, plane, &layout,
                       warned = false](const MaskPatch& patch) mutable {
      const auto id = layout.class_of(plane, patch.value);
      if (!id) return;
      if (patch.is_piece && !std::exchange(warned, true))
        remarks.add("Patches too intricate to hold in memory are cut along a row, into polygons that adjoin.", image);
      shapes.add({*id, patch.runs, patch.is_piece});
    };
    finders_.emplace_back(take, most_runs / count);
  }
}

void PolygonWriter::add_rows(const cv::Mat& ids) {
  cv::Mat plane;
  for (int y = 0; y < ids.rows; ++y) {
    for (int c = 0; c < ids.channels(); ++c) {
      cv::extractChannel(ids.row(y), plane, c);
      finders_[c].add_rows(plane);
    }
  }
}

void PolygonWriter::finish() {
  for (PatchFinder& finder : finders_) finder.finish();
  shapes_->finish();
}

}  // namespace dyseg

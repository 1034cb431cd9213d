#include <algorithm>

#include <dyseg/engine/jobs/result_writer.h>
#include <dyseg/engine/support/progress.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/output_folder.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

constexpr size_t kAreasPerRound = 1 << 17;

class InferJob {
 public:
  InferJob(const Model& model, const std::vector<InferInput>& inputs, const InferenceOptions& options,
           const InferOutputs& outputs)
      : inputs_(inputs), results_(model, outputs), segmenter_(model, options), failed_(inputs.size()) {
    const bool has_maps = open_images();
    announce();
    if (!outputs.save_areas) return;
    counted_ = AreaCounts::size_for(model.card.class_names.size());
    const bool with_ground_areas = on_any_rank(has_maps);
    if (rank() == 0) table_.emplace(outputs.save_dir + "/areas.csv", model.card.class_names, with_ground_areas);
  }

  void run() {
    // Areas are gathered a round at a time, so that their memory does not grow with the images.
    const size_t round = counted_ == 0 ? inputs_.size() : std::max<size_t>(kAreasPerRound / counted_, rank_count());
    const Progress progress("infer", std::ssize(images_));
    for (size_t first = 0; first < inputs_.size(); first += round)
      run_round(first, std::min(round, inputs_.size() - first), progress);
    if (table_) table_->finish();
    if (results_.polygons) results_.polygons->finish();
    report();
  }

 private:
  void attempt(size_t index, const std::function<void()>& action) {
    try {
      action();
    } catch (const InputError& error) {
      if (inputs_.size() == 1) throw;
      log_line(LogLevel::OwnWarning, error.what());
      failed_[index] = 1;
    }
  }

  /// This rank's. Returns whether any is a GeoTIFF.
  bool open_images() {
    bool has_maps = false;
    for (size_t i = rank(); i < inputs_.size(); i += rank_count()) {
      attempt(i, [&] {
        const ImageReader image(inputs_[i].path, results_.coding);
        images_.push_back({inputs_[i].path, ImageFacts(image)});
        indices_.push_back(i);
        has_maps = has_maps || !georeference_of(image.raster()).empty();
        if (results_.polygons)
          held_.host =
              std::max(held_.host, PolygonWriter::working_bytes(image.size().width, results_.task.layout().channels()));
      });
    }
    return has_maps;
  }

  void announce() {
    try {
      segmenter_.announce(images_, held_);
    } catch (const InputError& error) {
      if (inputs_.size() == 1) throw;
      log_line(LogLevel::OwnWarning, fmt::format("Not every image will run. {}", error.what()));
    }
  }

  void run_round(size_t first, size_t count, const Progress& progress) {
    std::vector<int64_t> areas(count * counted_);
    const auto areas_of = [&](size_t index) {
      return AreaCounts(std::span(areas).subspan((index - first) * counted_, counted_));
    };
    for (; done_ < images_.size() && indices_[done_] < first + count; ++done_) {
      const size_t index = indices_[done_];
      const auto make_writer = [&] {
        return std::make_unique<ResultWriter>(inputs_[index], results_,
                                              counted_ == 0 ? std::nullopt : std::optional(areas_of(index)));
      };
      attempt(index, [&] { segmenter_.segment(images_[done_], make_writer, held_); });
      progress.update(static_cast<int64_t>(done_) + 1);
    }
    if (counted_ > 0) areas = sum_over_ranks(std::move(areas));
    std::ranges::copy(sum_over_ranks({&failed_[first], &failed_[first] + count}), &failed_[first]);
    for (size_t i = first; i < first + count && table_; ++i) {
      if (failed_[i] == 0) table_->add(inputs_[i].path, areas_of(i));
    }
  }

  void report() const {
    results_.remarks.log();
    if (const auto misfit = results_.scale_use.misfit(results_.coding.range)) log_line(LogLevel::OwnWarning, *misfit);
    std::vector<std::string> failures;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (failed_[i] != 0) failures.push_back(inputs_[i].path);
    }
    const InferOutputs& outputs = results_.outputs;
    log_info("Segmented {0} of {1} images. Masks are in {2}/{3}, overlays in {2}/{4}{5}.",
             inputs_.size() - failures.size(), inputs_.size(), outputs.save_dir, kMaskFolder, kOverlayFolder,
             results_.polygons
                 ? fmt::format(", polygons in {}/{}", outputs.save_dir, lower_case(outputs.polygons.format))
                 : "");
    if (!failures.empty())
      throw InputError("these images could not be used, for the reasons above: {}", join(failures, 20));
  }

  const std::vector<InferInput>& inputs_;
  Results results_;
  Segmenter segmenter_;
  std::vector<int64_t> failed_;
  std::vector<ImageJob> images_;
  std::vector<size_t> indices_;  // Of those among the inputs.
  MemoryNeed held_;
  size_t done_ = 0, counted_ = 0;
  std::optional<ClassAreas> table_;
};

}  // namespace

void infer_files(const Model& model, const std::vector<InferInput>& inputs, const InferenceOptions& options,
                 const InferOutputs& outputs) {
  OutputFolder folder(outputs.save_dir);
  for (const InferInput& input : inputs) folder.protect(input.path);
  for (const std::string& file : outputs.other_inputs) folder.protect(file);
  InferJob(model, inputs, options, outputs).run();
}

}  // namespace dyseg

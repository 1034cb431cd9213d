#include <algorithm>

#include <dyseg/engine/jobs/infer/results.h>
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
           const InferOptions& outputs)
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
    const Progress progress("infer", std::ssize(opened_));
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

  OpenedInput open(const InferInput& input) const {
    const FilePart part = FilePart::parse(input.path);
    const bool is_one_slice = part.slices && part.slices->count() == 1;
    const auto opener = is_video(part.file)                                      ? open_video_input
                        : !is_one_slice && stack_of(input.path, results_.coding) ? open_stack_input
                                                                                 : open_image_input;
    OpenedInput opened = opener(input, results_);
    if (const MemoryOutlook outlook(results_.model.device, {0, opened.held_bytes}); !outlook.fits()) {
      throw InputError("{}: {} more than {}", input.path,
                       results_.options.save_objects ? "--save_objects holds its mask whole, and needs"
                                                     : "writing its results needs",
                       outlook.least_limits());
    }
    return opened;
  }

  /// This rank's. Returns whether any is a GeoTIFF.
  bool open_images() {
    bool has_maps = false;
    for (size_t i = rank(); i < inputs_.size(); i += rank_count()) {
      attempt(i, [&] {
        opened_.push_back(open(inputs_[i]));
        has_maps = has_maps || opened_.back().is_on_a_map;
      });
    }
    return has_maps;
  }

  void announce() {
    try {
      std::vector<ImageJob> pictures(opened_.size(), {"", {0, 0}});
      std::ranges::transform(opened_, pictures.begin(), &OpenedInput::picture);
      segmenter_.announce(
          pictures, {0, opened_.empty() ? 0 : std::ranges::max(opened_, {}, &OpenedInput::held_bytes).held_bytes});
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
    for (; done_ < opened_.size() && opened_[done_].input < inputs_.data() + first + count; ++done_) {
      const OpenedInput& opened = opened_[done_];
      const size_t index = opened.input - inputs_.data();
      attempt(index, [&] {
        opened.segment(opened, segmenter_, results_, counted_ == 0 ? std::nullopt : std::optional(areas_of(index)));
      });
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
    const InferOptions& outputs = results_.options;
    log_info("Segmented {0} of {1} images. Masks are in {2}/{3}, overlays in {2}/{4}{5}.",
             inputs_.size() - failures.size(), inputs_.size(), outputs.save_dir, kMaskFolder, kOverlayFolder,
             results_.polygons ? fmt::format(", polygons in {}/{}", outputs.save_dir, lower_case(outputs.format)) : "");
    if (!failures.empty())
      throw InputError("these images could not be used, for the reasons above: {}", join(failures, 20));
  }

  const std::vector<InferInput>& inputs_;
  Results results_;
  Segmenter segmenter_;
  std::vector<int64_t> failed_;
  std::vector<OpenedInput> opened_;
  size_t done_ = 0, counted_ = 0;
  std::optional<ClassAreas> table_;
};

}  // namespace

void infer_files(const Model& model, const InferenceOptions& inference, const InferOptions& options) {
  const std::vector<InferInput> inputs = find_infer_inputs(options.images, model.card.form, options.encoding);
  if (inputs.empty()) throw InputError("no image was given");
  OutputFolder folder(options.save_dir);
  for (const InferInput& input : inputs) {
    for (const std::string& file : model.card.form.files_of(file_of(input.path))) folder.protect(file);
  }
  for (const std::string& source : options.images) folder.protect(source);
  InferJob(model, inputs, inference, options).run();
}

}  // namespace dyseg

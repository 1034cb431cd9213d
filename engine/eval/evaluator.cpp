#include <nlohmann/json.hpp>

#include <dyseg/data/loading/prefetcher.h>
#include <dyseg/engine/eval/evaluator.h>
#include <dyseg/engine/support/progress.h>
#include <dyseg/framework/ranks/ranks.h>
#include <dyseg/framework/scopes.h>
#include <dyseg/framework/support/log.h>

namespace dyseg {
namespace {

class EvaluationMode {
 public:
  explicit EvaluationMode(Module& module) : module_(module), was_training_(module.training()) {
    module.set_training(false);
  }
  ~EvaluationMode() { module_.set_training(was_training_); }
  EvaluationMode(const EvaluationMode&) = delete;
  EvaluationMode& operator=(const EvaluationMode&) = delete;

 private:
  Module& module_;
  bool was_training_;
};

bool is_small(const ImageFacts& image) { return image.size.area() * CV_ELEM_SIZE(image.type) <= 8 << 20; }

/// Lets the task count one image, and keeps a preview for the report.
class Scorer : public Receiver, ScoreSheet {
 public:
  /// `whole_label` is empty unless it has been read already.
  Scorer(const Model& model, const Dataset& dataset, int64_t index, Size2 size, cv::Mat whole_label,
         int64_t ranked_classes, EvaluationShare& share, CaseCounts& its_case)
      : model_(model),
        dataset_(dataset),
        index_(index),
        whole_label_(std::move(whole_label)),
        ranks_(ranked_classes > 0),
        counts_(dataset.facts().num_classes, dataset.facts().ignore_index, model.device),
        curves_(ranked_classes, dataset.facts().ignore_index),
        preview_(size, model.device),
        share_(share),
        case_(its_case) {
    if (whole_label_.empty()) files_.emplace(dataset.open_image(index), dataset.open_label(index, size));
  }

  bool wants_logits() const override { return ranks_ || !model_.task->needs_only_largest(); }

  void start_band(const Box& band) override {
    label_ =
        files_ ? files_->second.next(band.height, files_->first.next_missing(band.height)) : whole_label_(to_cv(band));
  }

  void take(const Box& box, const Tensor& labels, const Tensor& logits) override {
    const cv::Mat label = label_(to_cv({0, box.left, box.height, box.width}));
    const Task::Prediction prediction = model_.task->unstacked(labels, logits);
    box_ = box;
    curves_.add(label, prediction.outputs[0], *model_.task);
    model_.task->score(label, prediction, *this);
    if (!case_.wants_masks()) return;
    const cv::Mat mask(label.size(), label.type());
    model_.task->decode(prediction, mask);
    case_.add_masks(index_, box, label, mask);
  }

  void finish_band(const Box& band, PixelSource& pixels) override {
    preview_.add_pixels(band, pixels, model_.image_coding());
  }

  void finish() override {
    if (files_) files_->second.require_valid();
    share_.curves.add(curves_);
    for (const auto& [name, terms] : own_scores_) share_.own_scores[name] += terms;
    const std::vector<int64_t> by_class = counts_.by_class();
    case_.add_counts(by_class);
    share_.worst.offer(dataset_, index_, by_class, share_.confusion.add(counts_), preview_);
  }

 private:
  Tensor on_device(const cv::Mat& ids) const { return stack_labels({ids}, {1, ids.rows, ids.cols}).to(model_.device); }

  void count_ids(const cv::Mat& label, const Tensor& predicted) override {
    const Tensor truth = on_device(label);
    counts_.add(truth, predicted);
    preview_.add_labels(box_, truth, predicted);
  }

  void count_class(int64_t id, int64_t labelled, int64_t predicted, int64_t both) override {
    counts_.add_on_host(id, {labelled, predicted, both});
  }

  void show_ids(const cv::Mat& label, const cv::Mat& predicted) override {
    preview_.add_labels(box_, on_device(label), on_device(predicted));
  }

  void add_to_score(const std::string& name, double sum, double count) override {
    own_scores_[name] += cv::Vec2d(sum, count);
  }

  const Model& model_;
  const Dataset& dataset_;
  int64_t index_;
  cv::Mat whole_label_, label_;
  std::optional<std::pair<ImageReader, LabelReader>> files_;
  bool ranks_;
  Box box_ = {};
  std::map<std::string, cv::Vec2d> own_scores_;
  PixelCounts counts_;
  RocCurves curves_;
  Preview preview_;
  EvaluationShare& share_;
  CaseCounts& case_;
};

}  // namespace

Evaluator::Evaluator(const Model& model, std::shared_ptr<const Dataset> dataset, const InferenceOptions& options,
                     int workers, std::optional<ShapeScoring> shapes)
    : model_(model),
      dataset_(std::move(dataset)),
      workers_(std::min(workers, 2)),
      ranks_pixels_(options.auc_roc),
      tunes_thresholds_(options.tune_thresholds),
      shapes_(shapes),
      ranked_classes_(ranks_pixels_ || tunes_thresholds_ ? dataset_->facts().num_classes : 0),
      segmenter_(model, options) {
  for (int64_t i = 0; i < dataset_->size(); ++i) {
    ImageFacts facts(dataset_->open_image(i));
    facts.decoder_bytes += dataset_->open_label(i, facts.size).raster().working_bytes();
    images_.push_back({dataset_->files(i).image, facts});
  }
  for (int64_t index = 0; shapes_ && index + 1 < std::ssize(dataset_->case_starts()); ++index) {
    const size_t bytes =
        CaseCounts::bytes_for_shapes(*dataset_, index, images_[dataset_->case_starts()[index]].facts.size);
    if (const MemoryOutlook outlook(model.device, {0, bytes}); !outlook.fits())
      throw InputError("{}: --shape_scores holds its masks whole, which needs more than {}",
                       name_of_case(*dataset_, index), outlook.least_limits());
    shape_bytes_ = std::max(shape_bytes_, bytes);
  }
}

MemoryNeed Evaluator::need_of_scoring() const {
  const MemoryNeed counting = ConfusionMatrix::need(dataset_->facts().num_classes);
  return {counting.tensors + Preview::kMostTensorBytes,
          counting.host + 2 * RocCurves::bytes_for(ranked_classes_) + shape_bytes_};
}

size_t Evaluator::prefetch_bytes(MemoryNeed held) const {
  size_t largest = 0;
  const int64_t label_bytes = 2 + dataset_->facts().coding.layout->decoding_bytes();
  for (const auto& [path, facts, pixels] : images_) {
    if (is_small(facts))
      largest = std::max(largest, facts.decoder_bytes + facts.size.area() * (CV_ELEM_SIZE(facts.type) + label_bytes));
  }
  const size_t bytes = workers_ == 0 ? 0 : (workers_ + 2) * largest;
  return 16 * bytes <= MemoryOutlook(model_.device, held).spare().host ? bytes : 0;
}

void Evaluator::announce(MemoryNeed held) {
  const MemoryNeed counting = need_of_scoring();
  held = {held.tensors + counting.tensors, held.host + counting.host};
  segmenter_.announce(images_, {held.tensors, held.host + prefetch_bytes(held)});
}

EvaluationShare Evaluator::count_own_share() {
  const std::vector<int64_t>& starts = dataset_->case_starts();
  std::vector<std::pair<int64_t, int64_t>> own;  // Each image, and its case. A volume stays on one rank.
  for (int64_t index = rank(); index + 1 < std::ssize(starts); index += rank_count()) {
    for (int64_t i = starts[index]; i < starts[index + 1]; ++i) own.emplace_back(i, index);
  }
  const int64_t share = std::ssize(own);
  const auto index_of = [&](int64_t i) { return own[i].first; };
  log_info("Start evaluating (total_samples: {}, total_iters: {})...", dataset_->size(), share);
  const EvaluationMode mode(*model_.network);
  const AtScopeEnd rests([&] { segmenter_.release_caches(); });
  const MemoryNeed counting = need_of_scoring();
  const size_t ahead_bytes = prefetch_bytes(counting);
  const HostReservation reservation(ahead_bytes + counting.host);
  Prefetcher<Sample> decoded(0, share, workers_, [&](int64_t i) -> Sample {
    if (ahead_bytes == 0 || !is_small(images_[index_of(i)].facts)) return {};
    return dataset_->read_whole(index_of(i));
  });

  EvaluationShare seen{{model_.card.class_names, dataset_->facts().ignore_index},
                       {ranked_classes_, dataset_->facts().ignore_index}};
  Progress progress("eval", share);
  std::optional<CaseCounts> its_case;
  for (int64_t i = 0; i < share; ++i) {
    const Sample sample = decoded.next();
    ImageJob image = images_[index_of(i)];
    image.pixels = sample.image;
    CaseCounts& counts = its_case ? *its_case : its_case.emplace(*dataset_, own[i].second, image.facts.size, shapes_);
    const auto make_scorer = [&] {
      return std::make_unique<Scorer>(model_, *dataset_, index_of(i), image.facts.size, sample.label, ranked_classes_,
                                      seen, counts);
    };
    segmenter_.segment(image, make_scorer, {counting.tensors, 0});
    if (index_of(i) + 1 == starts[own[i].second + 1]) {
      counts.finish(seen.cases);
      its_case.reset();
    }
    progress.update(i + 1);
  }
  return seen;
}

Evaluation Evaluator::join_ranks(EvaluationShare share, std::optional<RocCurves> further) const {
  auto& [confusion, curves, worst, own_scores, cases] = share;
  confusion.sum_over_ranks();
  worst.merge_ranks();
  curves.sum_over_ranks();
  Metrics metrics = confusion.metrics();
  if (ranks_pixels_) metrics.auc_roc = curves.mean_area();
  metrics.images = std::ssize(dataset_->case_starts()) - 1;
  metrics.cases = cases_of_all_ranks(cases);
  metrics.has_shape_scores = shapes_.has_value();
  if (further) {
    further->sum_over_ranks();
    curves.add(*further);
  }
  std::vector<double> thresholds;
  for (int64_t id = ranked_classes_ - model_.task->threshold_count(); tunes_thresholds_ && id < ranked_classes_; ++id)
    thresholds.push_back(curves.threshold_for_true_area(id));
  nlohmann::json own = nlohmann::json::object();
  for (const auto& [name, terms] : std::exchange(own_scores, {})) own[name] = {terms[0], terms[1]};
  const std::vector<uint8_t> packed = nlohmann::json::to_msgpack(own);  // Unlike JSON, it takes NaN.
  for (const std::string& bytes : from_all_ranks({packed.begin(), packed.end()})) {
    const auto theirs = nlohmann::json::from_msgpack(bytes);
    for (const auto& [name, terms] : theirs.items()) own_scores[name] += cv::Vec2d(terms[0], terms[1]);
  }
  for (const auto& [name, terms] : own_scores) metrics.of_task[name] = terms[0] / terms[1];
  return {std::move(metrics), std::move(worst), thresholds};
}

}  // namespace dyseg

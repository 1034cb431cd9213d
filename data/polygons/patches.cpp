#include <algorithm>

#include <dyseg/data/polygons/patches.h>

namespace dyseg {

int64_t MaskPatch::pixels() const {
  int64_t count = 0;
  for (const Run& run : runs) count += run.end - run.left;
  return count;
}

cv::Rect MaskPatch::bounds() const {
  return {cv::Point(std::ranges::min(runs, {}, &Run::left).left, runs.front().y),
          cv::Point(std::ranges::max(runs, {}, &Run::end).end, runs.back().y + 1)};
}

PatchFinder::Growing& PatchFinder::resolve(std::shared_ptr<Growing>& owner) {
  while (owner->joined) owner = std::shared_ptr(owner->joined);
  return *owner;
}

void PatchFinder::join(std::shared_ptr<Growing>& above, std::shared_ptr<Growing>& below) {
  if (resolve(above).patch.value != resolve(below).patch.value || above == below) return;
  if (above->patch.runs.empty()) {
    below->patch.is_piece = true;
    return;
  }
  const auto [small, large] =
      above->patch.runs.size() < below->patch.runs.size() ? std::pair(above, below) : std::pair(below, above);
  large->patch.runs.insert(large->patch.runs.end(), small->patch.runs.begin(), small->patch.runs.end());
  large->patch.is_piece = large->patch.is_piece || small->patch.is_piece;
  large->last_row = below->last_row;
  small->patch.runs = std::vector<MaskPatch::Run>();
  small->joined = large;
}

void PatchFinder::add_rows(const cv::Mat& rows) {
  for (int y = 0; y < rows.rows; ++y) {
    const auto* values = rows.ptr<uint16_t>(y);
    std::vector<Open> row;
    for (int left = 0, end = 0; left < rows.cols; left = end) {
      while (end < rows.cols && values[end] == values[left]) ++end;
      row.push_back({left, end, std::make_shared<Growing>(Growing{{values[left], {{y_, left, end}}}, y_})});
    }
    advance(std::move(row));
  }
}

void PatchFinder::advance(std::vector<Open> row) {
  for (size_t a = 0, b = 0; a < above_.size() && b < row.size();) {
    join(above_[a].owner, row[b].owner);
    const int end = std::min(above_[a].end, row[b].end);
    a += above_[a].end == end ? 1 : 0;
    b += row[b].end == end ? 1 : 0;
  }
  held_runs_ += row.size();
  for (Open& run : above_) {
    if (Growing& owner = resolve(run.owner); owner.last_row < y_) hand_over(owner);
  }
  above_ = std::move(row);
  ++y_;
  if (held_runs_ <= most_runs_) return;
  std::vector<Growing*> by_size(above_.size());
  std::ranges::transform(above_, by_size.begin(), [](Open& run) { return &resolve(run.owner); });
  std::ranges::stable_sort(by_size, std::greater(), [](const Growing* each) { return each->patch.runs.size(); });
  for (size_t i = 0; held_runs_ > most_runs_ / 2; ++i) {
    by_size[i]->patch.is_piece = true;
    hand_over(*by_size[i]);
  }
}

void PatchFinder::hand_over(Growing& growing) {
  if (growing.patch.runs.empty()) return;
  std::ranges::sort(growing.patch.runs);
  take_(growing.patch);
  held_runs_ -= growing.patch.runs.size();
  growing.patch.runs = std::vector<MaskPatch::Run>();
}

}  // namespace dyseg

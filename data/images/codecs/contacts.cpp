#include <algorithm>
#include <cstring>
#include <deque>

#include <dyseg/data/images/codecs/codecs.h>

namespace dyseg {
namespace {

class Contacts : public Decoder {
 public:
  explicit Contacts(std::unique_ptr<Decoder> numbers) : Decoder(*numbers), numbers_(std::move(numbers)) {
    header = {header.size, CV_8U, {}, header.georeference};
    alpha = Alpha::None;
    seeks = false;
    working_bytes += (2 * kContactReach + 2) * sizeof(uint64_t) * header.size.width;
    if (!in_bands)
      working_bytes += size_t{1} * header.size.width * header.size.height * CV_ELEM_SIZE(numbers_->header.type);
  }

  void read(cv::Mat& rows) override {
    for (int y = 0; y < rows.rows; ++y, ++next_row_) {
      while (read_rows_ <= std::min(next_row_ + kContactReach, header.size.height - 1)) read_row();
      if (read_rows_ - std::ssize(near_) < next_row_ - kContactReach) near_.pop_front();
      const Row& own = near_[near_.size() - (read_rows_ - next_row_)];
      for (int x = 0; x < rows.cols; ++x)
        rows.ptr(y)[x] = own[x] == 0 ? 0 : meets_another(own[x], x) ? kContactClass : 1;
    }
  }

 private:
  using Row = std::vector<uint64_t>;

  void read_row() {
    if (in_bands || stored_.empty()) {
      stored_.create(in_bands ? 1 : header.size.height, header.size.width, numbers_->header.type);
      numbers_->read(stored_);
    }
    const size_t colors = stored_.channels() - (numbers_->alpha == Alpha::None ? 0 : 1);
    Row& row = near_.emplace_back(stored_.cols);
    for (int x = 0; x < stored_.cols; ++x)
      std::memcpy(&row[x], stored_.ptr(in_bands ? 0 : read_rows_, x),
                  std::min(colors * stored_.elemSize1(), sizeof(uint64_t)));
    ++read_rows_;
  }

  bool meets_another(uint64_t own, int x) const {
    const int first = std::max(x - kContactReach, 0);
    const int end = std::min(x + kContactReach + 1, header.size.width);
    return std::ranges::any_of(near_, [&](const Row& row) {
      return std::any_of(row.begin() + first, row.begin() + end,
                         [&](uint64_t other) { return other != 0 && other != own; });
    });
  }

  std::unique_ptr<Decoder> numbers_;
  cv::Mat stored_;
  std::deque<Row> near_;
  int next_row_ = 0, read_rows_ = 0;
};

}  // namespace

std::unique_ptr<Decoder> marking_contacts(std::unique_ptr<Decoder> numbers) {
  return std::make_unique<Contacts>(std::move(numbers));
}

}  // namespace dyseg

#include <filesystem>

#include <sys/mman.h>
#include <unistd.h>

#include <dyseg/data/annotations/regions.h>
#include <dyseg/framework/error.h>

namespace dyseg {
namespace {

/// Hands each part of a region to `move`, as an address and a count of bytes. A list is sized before its turn comes.
template <class Move>
void move_parts(Region& region, const Move& move) {
  const auto value = [&](auto& part) { move(&part, sizeof part); };
  const auto list = [&](auto& items) {
    size_t count = items.size();
    value(count);
    items.resize(count);
    if (count > 0) move(items.data(), count * sizeof items[0]);
  };
  list(region.label);
  value(region.kind);
  list(region.points);
  list(region.mask);
  list(region.runs.lengths);
  value(region.runs.grid);
  value(region.runs.by_rows);
  value(region.segment);
}

/// Not an Error, which would pass for a fault of one shape.
void require_disk(bool works) {
  if (!works) throw std::filesystem::filesystem_error("", "a temporary file", {errno, std::generic_category()});
}

}  // namespace

void Runs::check() const {
  int64_t left = int64_t{grid.width} * grid.height;
  for (const int64_t run : lengths) {
    if (run < 0 || run > left) throw Error("its run-length mask does not fit {} x {} pixels", grid.width, grid.height);
    left -= run;
  }
}

Regions::Disk Regions::open_disk() {
  std::FILE* file = std::tmpfile();
  require_disk(file != nullptr);
  return {file, std::fclose};
}

void Regions::push_back(Region region) {
  if (!disk_) return held_.push_back(std::move(region));
  require_disk(fseeko(disk_.get(), 0, SEEK_END) == 0);
  offsets_.push_back(ftello(disk_.get()));
  move_parts(region, [&](void* part, size_t bytes) { require_disk(std::fwrite(part, bytes, 1, disk_.get()) == 1); });
}

Region Regions::operator[](size_t index) const {
  if (!disk_) return held_[index];
  Region region{};
  require_disk(fseeko(disk_.get(), offsets_[index], SEEK_SET) == 0);
  move_parts(region, [&](void* part, size_t bytes) { require_disk(std::fread(part, bytes, 1, disk_.get()) == 1); });
  return region;
}

Coverage Coverage::blank(cv::Rect place, cv::Size image) {
  place &= cv::Rect({0, 0}, image);
  return {place, place.empty() ? cv::Mat() : cv::Mat::zeros(place.size(), CV_8U)};
}

FileInMemory::FileInMemory(const std::string& bytes) : descriptor_(memfd_create("embedded", MFD_CLOEXEC)) {
  if (write(descriptor_, bytes.data(), bytes.size()) == std::ssize(bytes)) return;
  close(descriptor_);
  throw std::bad_alloc();
}

FileInMemory::~FileInMemory() { close(descriptor_); }

}  // namespace dyseg

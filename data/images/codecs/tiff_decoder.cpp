// Which of a TIFF's pages are read.
#include <opencv2/core.hpp>

#include <dyseg/data/images/codecs/tiff_file.h>

namespace dyseg {
namespace {

constexpr size_t kMostPages = 64;  // Each holds the file open.

// Not mapped: a file that shrinks meanwhile would raise SIGBUS, and its pages would count as resident.
std::unique_ptr<TiffFile> open_file(const std::string& path) { return std::make_unique<TiffFile>(path, "rm"); }

/// What follows the first page, but for smaller copies of it.
struct FurtherPages {
  explicit FurtherPages(const TiffFile& file) {
    const TiffLayout first(file);
    for (size_t seen = 0; seen < 2 * kMostPages && TIFFReadDirectory(file.get()) == 1; ++seen) {
      const auto kind = file.field<uint32_t>(TIFFTAG_SUBFILETYPE);
      has_mask = has_mask || kind == FILETYPE_MASK;
      if ((kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) != 0) continue;
      const TiffLayout page(file);
      are_bands = are_bands && first.bands == 1 && page.bands == 1 && page.width == first.width &&
                  page.height == first.height && page.depth() == first.depth() && offsets.size() + 1 < kMostPages;
      offsets.push_back(TIFFCurrentDirOffset(file.get()));
    }
  }

  std::vector<uint64_t> offsets;
  bool are_bands = true, has_mask = false;
};

class PagesAsBands : public Decoder {
 public:
  explicit PagesAsBands(std::vector<std::unique_ptr<Decoder>> pages) : pages_(std::move(pages)) {
    header = pages_[0]->header;
    header.type = CV_MAKETYPE(CV_MAT_DEPTH(header.type), static_cast<int>(pages_.size()));
    header.palette.clear();  // ImageJ gives each channel a colour to be shown in.
    orientation = pages_[0]->orientation;
    for (const auto& page : pages_) {
      if (page->header.type != CV_MAT_DEPTH(header.type)) throw Error("its pages differ in their colour model");
      working_bytes += page->working_bytes;
    }
  }

  void read(cv::Mat& rows) override {
    cv::Mat band(1, rows.cols, rows.depth());
    for (int y = 0; y < rows.rows; ++y) {
      for (int i = 0; i < rows.channels(); ++i) {
        pages_[i]->read(band);
        cv::insertChannel(band, rows.row(y), i);
      }
    }
  }

 private:
  std::vector<std::unique_ptr<Decoder>> pages_;
};

}  // namespace

std::unique_ptr<Decoder> open_tiff(const std::string& path, int64_t wanted_bands) {
  const uint64_t bytes = InputFile(path).size();
  auto file = open_file(path);
  const bool is_alone = TIFFLastDirectory(file->get()) != 0;
  auto first = open_tiff_page(std::move(file), bytes);
  if (is_alone) return first;
  const FurtherPages further(*open_file(path));
  if (further.has_mask)
    first->remarks.emplace_back("A TIFF's mask page is left out. Mark missing pixels by alpha or a no-data value.");
  if (further.offsets.empty()) return first;
  if (further.are_bands) first->like_pages += static_cast<int>(further.offsets.size());
  if (!further.are_bands || first->like_pages != wanted_bands) {
    first->remarks.push_back(fmt::format(
        "Only the first page of a TIFF is read. Save each slice of a stack as a file of its own.{}",
        further.are_bands ? fmt::format(" If its pages are channels, set img_channels to {}.", first->like_pages)
                          : ""));
    return first;
  }
  std::vector<std::unique_ptr<Decoder>> pages;
  pages.reserve(wanted_bands);
  pages.push_back(std::move(first));
  for (const uint64_t offset : further.offsets) {
    auto page = open_file(path);
    page->check(TIFFSetSubDirectory(page->get(), offset) == 1);
    pages.push_back(open_tiff_page(std::move(page), bytes));
  }
  return std::make_unique<PagesAsBands>(std::move(pages));
}

}  // namespace dyseg

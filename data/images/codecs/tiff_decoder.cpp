// Which of a TIFF's pages are read.
#include <optional>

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
      if (kind == FILETYPE_MASK && !mask_offset) mask_offset = TIFFCurrentDirOffset(file.get());
      if ((kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) != 0) continue;
      const TiffLayout page(file);
      are_bands = are_bands && first.bands == 1 && page.bands == 1 && page.width == first.width &&
                  page.height == first.height && page.depth() == first.depth() && offsets.size() + 1 < kMostPages;
      offsets.push_back(TIFFCurrentDirOffset(file.get()));
    }
  }

  std::vector<uint64_t> offsets;
  std::optional<uint64_t> mask_offset;
  bool are_bands = true;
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

/// GDAL keeps a footprint in a page of its own. It becomes a last band, as alpha is.
class WithMask : public Decoder {
 public:
  WithMask(std::unique_ptr<Decoder> image, std::unique_ptr<Decoder> mask)
      : Decoder(*image), image_(std::move(image)), mask_(std::move(mask)) {
    if (mask_->header.size != header.size || mask_->header.type != CV_8U)
      throw Error("its mask page has another size than the image, or several bands");
    if (CV_MAT_CN(header.type) == CV_CN_MAX) throw Error("with its mask page, it has more than {} bands", CV_CN_MAX);
    // As in GDAL, the page takes the place of any alpha.
    header.type = CV_MAKETYPE(CV_MAT_DEPTH(header.type), CV_MAT_CN(header.type) + (alpha == Alpha::None ? 1 : 0));
    alpha = Alpha::Mask;
    working_bytes += mask_->working_bytes + size_t{2} * header.size.width * CV_ELEM_SIZE(header.type);
  }

  void read(cv::Mat& rows) override {
    cv::Mat pixels(1, rows.cols, image_->header.type);
    cv::Mat valid(1, rows.cols, CV_8U);
    cv::Mat band;
    for (int y = 0; y < rows.rows; ++y) {
      image_->read(pixels);
      mask_->read(valid);
      pixels.reshape(1, rows.cols).copyTo(rows.row(y).reshape(1, rows.cols).colRange(0, pixels.channels()));
      cv::Mat(valid != 0).convertTo(band, rows.depth(), rows.depth() == CV_16U ? 257 : 1);
      cv::insertChannel(band, rows.row(y), rows.channels() - 1);
    }
  }

 private:
  std::unique_ptr<Decoder> image_, mask_;
};

std::unique_ptr<Decoder> open_page_at(const std::string& path, uint64_t offset) {
  auto page = open_file(path);
  page->check(TIFFSetSubDirectory(page->get(), offset) == 1);
  return open_tiff_page(std::move(page), InputFile(path).size());
}

std::unique_ptr<Decoder> with_further_pages(std::unique_ptr<Decoder> first, const FurtherPages& further,
                                            const std::string& path, int64_t wanted_bands) {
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
  for (const uint64_t offset : further.offsets) pages.push_back(open_page_at(path, offset));
  return std::make_unique<PagesAsBands>(std::move(pages));
}

}  // namespace

std::unique_ptr<Decoder> open_tiff(const std::string& path, int64_t wanted_bands) {
  auto file = open_file(path);
  const bool is_alone = TIFFLastDirectory(file->get()) != 0;
  auto first = open_tiff_page(std::move(file), InputFile(path).size());
  if (is_alone) return first;
  const FurtherPages further(*open_file(path));
  auto image = with_further_pages(std::move(first), further, path, wanted_bands);
  if (!further.mask_offset) return image;
  return std::make_unique<WithMask>(std::move(image), open_page_at(path, *further.mask_offset));
}

}  // namespace dyseg

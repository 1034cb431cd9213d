// Which of a TIFF's pages are read.
#include <algorithm>
#include <optional>

#include <opencv2/core.hpp>

#include <dyseg/data/images/codecs/tiff_file.h>

namespace dyseg {
namespace {

// Not mapped: a file that shrinks meanwhile would raise SIGBUS, and its pages would count as resident.
std::unique_ptr<TiffFile> open_file(const std::string& path) { return std::make_unique<TiffFile>(path, "rm"); }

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
    seeks = std::ranges::all_of(pages_, &Decoder::seeks);
  }

  void narrow_to(const cv::Rect& window) override {
    for (const auto& page : pages_) page->narrow_to(window);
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
    seeks = seeks && mask_->seeks;
    working_bytes += mask_->working_bytes + size_t{2} * header.size.width * CV_ELEM_SIZE(header.type);
  }

  void narrow_to(const cv::Rect& window) override {
    image_->narrow_to(window);
    mask_->narrow_to(window);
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

}  // namespace

TiffPages TiffPages::of(const TiffFile& file) {
  constexpr size_t kMostPages = 1'000'000;
  const TiffLayout first(file);
  TiffPages pages{{TIFFCurrentDirOffset(file.get())}, {}};
  for (size_t seen = 1; TIFFLastDirectory(file.get()) == 0; ++seen) {
    if (seen == kMostPages) throw Error("it has more than {} pages, which is the limit", kMostPages);
    file.check(TIFFReadDirectory(file.get()) == 1);
    const auto kind = file.field<uint32_t>(TIFFTAG_SUBFILETYPE);
    if (kind == FILETYPE_MASK && !pages.mask_offset) pages.mask_offset = TIFFCurrentDirOffset(file.get());
    if ((kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) != 0) continue;
    const TiffLayout page(file);
    pages.are_alike = pages.are_alike && page.bands == first.bands && page.width == first.width &&
                      page.height == first.height && page.depth() == first.depth();
    pages.offsets.push_back(TIFFCurrentDirOffset(file.get()));
  }
  return pages;
}

std::unique_ptr<Decoder> open_tiff_page_at(const std::string& path, uint64_t offset) {
  auto page = open_file(path);
  if (TIFFCurrentDirOffset(page->get()) != offset) page->check(TIFFSetSubDirectory(page->get(), offset) == 1);
  return open_tiff_page(std::move(page), InputFile(path).size());
}

std::unique_ptr<Decoder> pages_as_bands(std::vector<std::unique_ptr<Decoder>> pages) {
  return pages.size() == 1 ? std::move(pages[0]) : std::make_unique<PagesAsBands>(std::move(pages));
}

std::unique_ptr<Decoder> with_mask_page(std::unique_ptr<Decoder> image, const std::string& path,
                                        const TiffPages& pages) {
  if (!pages.mask_offset) return image;
  return std::make_unique<WithMask>(std::move(image), open_tiff_page_at(path, *pages.mask_offset));
}

std::unique_ptr<Decoder> open_tiff(const std::string& path) {
  auto file = open_file(path);
  const bool is_alone = TIFFLastDirectory(file->get()) != 0;
  auto first = open_tiff_page(std::move(file), InputFile(path).size());
  if (is_alone) return first;
  const TiffPages pages = TiffPages::of(*open_file(path));
  if (pages.offsets.size() > 1)
    first->remarks.emplace_back(
        "Only the first page of a TIFF is read, as the others are other pictures. Save each as a file of its own.");
  return with_mask_page(std::move(first), path, pages);
}

}  // namespace dyseg

#include <opencv2/core.hpp>

#include <dyseg/data/images/codecs/tiff_file.h>
#include <dyseg/data/images/stacks/tiff_axes.h>

namespace dyseg {
namespace {

using Dialect = TiffAxes::Dialect;

/// Past 4 GiB, ImageJ describes only the first page. The others' samples follow its own.
class UndescribedPage : public Decoder {
 public:
  UndescribedPage(const Decoder& first, const std::string& path, uint64_t offset, const TiffLayout& layout, bool swaps)
      : Decoder(first), file_(path), offset_(offset), layout_(layout), swaps_(swaps) {
    seeks = false;
  }

  void read(cv::Mat& rows) override {
    const size_t samples = size_t{layout_.width} * layout_.bands;
    const size_t width = layout_.bits / 8;
    std::vector<uint8_t> packed(samples * width);
    for (int y = 0; y < rows.rows; ++y, offset_ += packed.size()) {
      file_.read(offset_, packed.data(), packed.size());
      for (size_t i = 0; i < samples && swaps_; ++i) std::reverse(&packed[i * width], &packed[i * width] + width);
      unpacker_for(layout_)(packed.data(), layout_.bits, samples, rows.ptr(y), 1);
    }
  }

 private:
  InputFile file_;
  uint64_t offset_;
  TiffLayout layout_;
  bool swaps_;
};

class TiffStack : public Stack {
 public:
  TiffStack(std::string path, const TiffFile& file, TiffAxes axes, int64_t wanted_bands)
      : path_(std::move(path)), axes_(std::move(axes)), first_(file), swaps_(TIFFIsByteSwapped(file.get()) != 0) {
    tags_ = {.x_resolution = file.field<float>(TIFFTAG_XRESOLUTION),
             .y_resolution = file.field<float>(TIFFTAG_YRESOLUTION),
             .resolution_unit = file.field<uint16_t>(TIFFTAG_RESOLUTIONUNIT)};
    if (file.field<uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_NONE && !first_.tiled && first_.planes == 1 &&
        first_.bits % 8 == 0)
      raw_start_ = TIFFGetStrileOffset(file.get(), 0);
    pages_ = TiffPages::of(file);
    if (axes_.dialect == Dialect::None) {
      const int64_t count = std::ssize(pages_.offsets);
      possible_bands = first_.bands == 1 && count <= kMostPagesAsBands ? count : 0;
      (possible_bands == wanted_bands && wanted_bands > 0 ? axes_.channels : axes_.depth) = count;
    }
    depth = axes_.depth;
    frames = axes_.frames;
    spacing = axes_.spacing(tags_.x_resolution, tags_.y_resolution);
  }

  /// False if its first page is better read as a plain image.
  bool is_whole() const {
    const int64_t count = std::ssize(pages_.offsets);
    if (axes_.dialect == Dialect::None) return count > 1 && pages_.are_alike;
    // Programs that cut a page out of a stack keep the description.
    if (count == 1 && !has_undescribed_pages()) {
      if (axes_.planes() > 1 && axes_.dialect == Dialect::ImageJ && InputFile(path_).size() > 2 * page_bytes() + 65536)
        throw Error("it is truncated: it cannot hold the {} pages that its description counts", axes_.planes());
      return axes_.planes() == 1 && !axes_.is_partial;
    }
    if (axes_.planes() == 1) return false;
    if (axes_.is_partial)
      throw Error("it holds several series, or its planes lie in several files. Save each series as one file first");
    if (axes_.channels > kMostPagesAsBands)
      throw Error("it has {} channels; the limit is {}", axes_.channels, kMostPagesAsBands);
    const bool is_listed_well = std::ranges::all_of(axes_.pages, [&](int64_t page) { return page < count; });
    if (!has_undescribed_pages() && (count != axes_.planes() || !is_listed_well))
      throw Error("it has {} pages, but its description counts {}. Is it truncated?", count, axes_.planes());
    if (!pages_.are_alike) throw Error("its pages differ in size or in their samples");
    return true;
  }

  std::unique_ptr<Decoder> open_slice(int64_t index) const override {
    std::vector<std::unique_ptr<Decoder>> channels;
    channels.reserve(axes_.channels);
    for (int64_t c = 0; c < axes_.channels; ++c) channels.push_back(open_page(axes_.page_of(index, c)));
    return with_mask_page(pages_as_bands(std::move(channels)), path_, pages_);
  }

  std::unique_ptr<Encoder> start_result(OutputFile& file, const RasterHeader& header) const override {
    TiffStackTags tags = tags_;
    tags.pages = count();
    tags.description = axes_.describe_result(header);
    return start_tiff_stack(file, header, tags);
  }

 private:
  static constexpr int64_t kMostPagesAsBands = 64;  // Each holds the file open.

  uint64_t page_bytes() const { return uint64_t{first_.width} * first_.height * first_.bands * first_.bits / 8; }

  bool has_undescribed_pages() const {
    const uint64_t size = InputFile(path_).size();
    return axes_.dialect == Dialect::ImageJ && axes_.planes() > 1 && pages_.offsets.size() == 1 && raw_start_ > 0 &&
           raw_start_ < size && (size - raw_start_) / axes_.planes() >= page_bytes();
  }

  std::unique_ptr<Decoder> open_page(int64_t page) const {
    if (page < std::ssize(pages_.offsets)) return open_tiff_page_at(path_, pages_.offsets[page]);
    return std::make_unique<UndescribedPage>(*open_page(0), path_, raw_start_ + page * page_bytes(), first_, swaps_);
  }

  std::string path_;
  TiffAxes axes_;
  TiffLayout first_;
  bool swaps_;
  TiffPages pages_;
  TiffStackTags tags_;
  uint64_t raw_start_ = 0;
};

}  // namespace

std::shared_ptr<const Stack> open_tiff_stack(const std::string& file, int64_t wanted_bands) {
  const TiffFile tiff(file, "rmO");  // The last letter leaves the lists of blocks unread.
  const char* description = tiff.field<char*>(TIFFTAG_IMAGEDESCRIPTION);
  TiffAxes axes = TiffAxes::parse(description == nullptr ? "" : description, std::max(TiffLayout(tiff).bands, 1));
  if (axes.dialect == Dialect::None && TIFFLastDirectory(tiff.get()) != 0) return nullptr;
  auto stack = std::make_shared<TiffStack>(file, tiff, std::move(axes), wanted_bands);
  return stack->is_whole() ? stack : nullptr;
}

}  // namespace dyseg

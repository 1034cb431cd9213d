#include <dyseg/data/images/codecs/tiff_file.h>

namespace dyseg {
namespace {

bool needs_big_tiff(const RasterHeader& header, int64_t pages) {
  return pages * header.size.width * header.size.height * CV_ELEM_SIZE(header.type) > int64_t{3} << 30;
}

class TiffEncoder : public Encoder {
 public:
  TiffEncoder(const OutputFile& file, RasterHeader header, TiffStackTags tags)
      : file_(file.temporary_path(), needs_big_tiff(header, tags.pages) ? "w8" : "w"),
        header_(std::move(header)),
        tags_(std::move(tags)) {
    start_page(header_);
    if (!tags_.description.empty()) TIFFSetField(file_.get(), TIFFTAG_IMAGEDESCRIPTION, tags_.description.c_str());
  }

  void write(const cv::Mat& rows) override {
    for (int y = 0; y < rows.rows; ++y) {
      if (next_row_ == header_.size.height) {
        file_.check(TIFFWriteDirectory(file_.get()) == 1);
        start_page(header_);
      }
      file_.check(TIFFWriteScanline(file_.get(), const_cast<uint8_t*>(rows.ptr(y)), next_row_++) == 1);
    }
  }

  void finish() override { file_.check(TIFFFlush(file_.get()) == 1); }

 private:
  void start_page(const RasterHeader& header) {
    next_row_ = 0;
    TIFF* tiff = file_.get();
    const int channels = CV_MAT_CN(header.type);
    const int plain = channels == 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK;
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, header.size.width);
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, header.size.height);
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, channels);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, static_cast<int>(8 * CV_ELEM_SIZE1(header.type)));
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, header.palette.empty() ? plain : PHOTOMETRIC_PALETTE);
    const std::vector<uint16_t> extra(channels == 3 ? 0 : channels - 1, EXTRASAMPLE_UNSPECIFIED);
    if (!extra.empty()) TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, static_cast<int>(extra.size()), extra.data());
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
    TIFFSetField(tiff, TIFFTAG_ZIPQUALITY, 1);
    TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, 16);
    if (!header.palette.empty()) set_palette(header.palette);
    for (const GeoTag& tag : header.georeference) set_geo_tag(tag);
    if (!header.no_data.empty()) set_no_data(header.no_data[0]);
    if (!(tags_.x_resolution > 0 && tags_.y_resolution > 0)) return;
    TIFFSetField(tiff, TIFFTAG_XRESOLUTION, double{tags_.x_resolution});
    TIFFSetField(tiff, TIFFTAG_YRESOLUTION, double{tags_.y_resolution});
    TIFFSetField(tiff, TIFFTAG_RESOLUTIONUNIT, tags_.resolution_unit);
  }

  void set_palette(const Palette& palette) const {
    std::array<std::array<uint16_t, 256>, 3> tables{};
    for (size_t i = 0; i < palette.size(); ++i) {
      for (int c = 0; c < 3; ++c) tables[c].at(i) = palette[i][c] * 257;
    }
    TIFFSetField(file_.get(), TIFFTAG_COLORMAP, tables[0].data(), tables[1].data(), tables[2].data());
  }

  void set_no_data(double value) const {
    static char name[] = "GDALNoDataValue";
    const TIFFFieldInfo field{kNoDataTag, TIFF_VARIABLE, TIFF_VARIABLE, TIFF_ASCII, FIELD_CUSTOM, 1, 0, name};
    TIFFMergeFieldInfo(file_.get(), &field, 1);
    file_.check(TIFFSetField(file_.get(), kNoDataTag, fmt::format("{}", value).c_str()) == 1);
  }

  void set_geo_tag(const GeoTag& given) const {
    static char name[] = "GeoTIFF";
    for (const auto& [tag, type] : kGeoTags) {
      if (tag != given.tag) continue;
      const TIFFFieldInfo field{tag, TIFF_VARIABLE2, TIFF_VARIABLE2, type, FIELD_CUSTOM, 1, 1, name};
      TIFFMergeFieldInfo(file_.get(), &field, 1);
      // GDAL's own field comes first if that is loaded, and takes text without a count.
      const bool counts = TIFFFieldPassCount(TIFFFindField(file_.get(), tag, TIFF_ANY)) != 0;
      file_.check((counts ? TIFFSetField(file_.get(), tag, given.count, given.bytes.c_str())
                          : TIFFSetField(file_.get(), tag, given.bytes.c_str())) == 1);
    }
  }

  TiffFile file_;
  RasterHeader header_;
  TiffStackTags tags_;
  int next_row_ = 0;
};

}  // namespace

std::unique_ptr<Encoder> start_tiff(OutputFile& file, const RasterHeader& header) {
  return start_tiff_stack(file, header, {});
}

std::unique_ptr<Encoder> start_tiff_stack(OutputFile& file, const RasterHeader& header, const TiffStackTags& tags) {
  return std::make_unique<TiffEncoder>(file, header, tags);
}

}  // namespace dyseg

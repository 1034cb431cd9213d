#include "support/image_writers.h"

#include <cstdio>
#include <cstring>
#include <filesystem>

#include <jpeglib.h>
#include <nifti2_io.h>
#include <png.h>
#include <tiffio.h>
#include <webp/encode.h>
#include <zlib.h>

#include <dyseg/framework/support/files.h>

namespace dyseg::test {
namespace {

void mark_no_data(TIFF* tiff, const std::string& value) {
  constexpr uint32_t kTag = 42113;
  static std::array<char, 7> name{"NoData"};
  const TIFFFieldInfo field{kTag, TIFF_VARIABLE, TIFF_VARIABLE, TIFF_ASCII, FIELD_CUSTOM, 1, 0, name.data()};
  TIFFMergeFieldInfo(tiff, &field, 1);
  TIFFSetField(tiff, kTag, value.c_str());
}

void write_blocks(TIFF* tiff, const cv::Mat& pixels, const TiffForm& form) {
  std::vector<cv::Mat> planes{pixels};
  if (form.planar) cv::split(pixels, planes);
  for (size_t band = 0; band < planes.size(); ++band) {
    cv::Mat plane;
    cv::copyMakeBorder(planes[band], plane, 0, form.tile, 0, form.tile, cv::BORDER_REPLICATE);
    for (int y = 0; y < pixels.rows; y += std::max(form.tile, 1)) {
      if (form.tile == 0) TIFFWriteScanline(tiff, plane.ptr(y), y, band);
      for (int x = 0; form.tile > 0 && x < pixels.cols; x += form.tile)
        TIFFWriteTile(tiff, plane(cv::Rect(x, y, form.tile, form.tile)).clone().data, x, y, 0, band);
    }
  }
}

template <class Header>
std::string nifti_start(const std::vector<cv::Mat>& planes, const NiftiForm& form, void (*swap)(Header*)) {
  constexpr int16_t kTypes[] = {DT_UINT8, DT_INT8, DT_UINT16, DT_INT16, DT_INT32, DT_FLOAT32, DT_FLOAT64};
  const auto set = []<class Field>(Field& field, auto value) { field = static_cast<Field>(value); };
  Header h{};
  h.sizeof_hdr = sizeof h;
  std::memcpy(h.magic, sizeof h.magic == 4 ? "n+1\0...." : "n+2\0\r\n\032\n", sizeof h.magic);
  const int depth = static_cast<int>(planes.size()) / form.frames;
  const std::array sizes{form.frames > 1 ? 4 : 3, planes[0].cols, planes[0].rows, depth, form.frames, 1, 1, 1};
  for (size_t i = 0; i < sizes.size(); ++i) set(h.dim[i], sizes[i]);
  for (int i = 0; i < 4; ++i) {
    set(h.srow_x[i], form.affine(0, i));
    set(h.srow_y[i], form.affine(1, i));
    set(h.srow_z[i], form.affine(2, i));
    set(h.pixdim[i], i == 0 ? 1 : cv::norm(form.affine.col(i - 1)));
  }
  h.sform_code = NIFTI_XFORM_SCANNER_ANAT;
  h.xyzt_units = NIFTI_UNITS_MM;
  h.datatype = kTypes[planes[0].depth()];
  set(h.bitpix, 8 * planes[0].elemSize());
  set(h.vox_offset, sizeof h + 4);
  set(h.scl_slope, form.slope);
  set(h.scl_inter, form.intercept);
  std::ranges::copy(std::string_view("a patient's name"), h.descrip);
  if (form.swapped) swap(&h);
  return std::string(reinterpret_cast<const char*>(&h), sizeof h) + std::string(4, '\0');
}

}  // namespace

void write_png_as(const std::string& path, const cv::Mat& pixels, const PngForm& form) {
  constexpr int kTypes[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                            PNG_COLOR_TYPE_RGB_ALPHA};
  std::FILE* file = std::fopen(path.c_str(), "wb");
  if (file == nullptr) throw std::runtime_error("cannot write " + path);
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  png_init_io(png, file);
  png_set_IHDR(png, info, pixels.cols, pixels.rows, form.bits,
               form.palette.empty() ? kTypes[pixels.channels() - 1] : PNG_COLOR_TYPE_PALETTE, form.interlaced ? 1 : 0,
               0, 0);
  if (!form.palette.empty())
    png_set_PLTE(png, info, reinterpret_cast<const png_color*>(form.palette.data()),
                 static_cast<int>(form.palette.size()));
  cv::Mat stored;
  pixels.convertTo(stored, form.bits == 16 ? CV_16U : CV_8U);
  std::vector<png_bytep> rows(stored.rows);
  for (int y = 0; y < stored.rows; ++y) rows[y] = stored.ptr(y);
  png_set_rows(png, info, rows.data());
  png_write_png(png, info, PNG_TRANSFORM_PACKING | PNG_TRANSFORM_SWAP_ENDIAN, nullptr);
  png_destroy_write_struct(&png, &info);
  std::fclose(file);
}

void write_jpeg_as(const std::string& path, const cv::Mat& pixels, const JpegForm& form) {
  std::FILE* file = std::fopen(path.c_str(), "wb");
  if (file == nullptr) throw std::runtime_error("cannot write " + path);
  jpeg_error_mgr errors{};
  jpeg_compress_struct jpeg{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  jpeg_stdio_dest(&jpeg, file);
  jpeg.image_width = pixels.cols;
  jpeg.image_height = pixels.rows;
  jpeg.input_components = pixels.channels();
  jpeg.in_color_space = pixels.channels() == 1 ? JCS_GRAYSCALE : pixels.channels() == 3 ? JCS_RGB : JCS_CMYK;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, 100, TRUE);
  if (form.progressive) jpeg_simple_progression(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  const JOCTET exif[] = {'E', 'x', 'i', 'f', 0,    0, 'M', 'M', 0, 42, 0, 0, 0,
                         8,   0,   1,   1,   0x12, 0, 3,   0,   0, 0,  1, 0, static_cast<JOCTET>(form.orientation),
                         0,   0};
  jpeg_write_marker(&jpeg, JPEG_APP0 + 1, exif, sizeof exif);
  for (int y = 0; y < pixels.rows; ++y) {
    auto* row = const_cast<JSAMPROW>(pixels.ptr(y));
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  std::fclose(file);
}

void write_tiff_as(const std::string& path, const cv::Mat& pixels, const TiffForm& form) {
  TIFF* tiff = TIFFOpen(path.c_str(), form.appends ? "a" : form.big ? "w8" : "w");
  const int colors = form.photometric == PHOTOMETRIC_SEPARATED ? 4 : pixels.channels() >= 3 ? 3 : 1;
  const bool is_unsigned = pixels.depth() == CV_8U || pixels.depth() == CV_16U;
  const int usual_photometric = colors == 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK;
  const std::vector<std::pair<uint32_t, int>> fields{
      {TIFFTAG_IMAGEWIDTH, pixels.cols},
      {TIFFTAG_IMAGELENGTH, pixels.rows},
      {TIFFTAG_SAMPLESPERPIXEL, pixels.channels()},
      {TIFFTAG_BITSPERSAMPLE, 8 * pixels.elemSize1()},
      {TIFFTAG_ORIENTATION, form.orientation},
      {TIFFTAG_PLANARCONFIG, form.planar ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG},
      {TIFFTAG_SAMPLEFORMAT, is_unsigned               ? SAMPLEFORMAT_UINT
                             : pixels.depth() < CV_32F ? SAMPLEFORMAT_INT
                                                       : SAMPLEFORMAT_IEEEFP},
      {TIFFTAG_PHOTOMETRIC, form.photometric == 0 ? usual_photometric : form.photometric}};
  for (const auto& [tag, value] : fields) TIFFSetField(tiff, tag, value);
  if (form.photometric == PHOTOMETRIC_YCBCR) TIFFSetField(tiff, TIFFTAG_YCBCRSUBSAMPLING, 1, 1);
  if (!form.description.empty()) TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, form.description.c_str());
  if (form.resolution > 0) {
    TIFFSetField(tiff, TIFFTAG_XRESOLUTION, double{form.resolution});
    TIFFSetField(tiff, TIFFTAG_YRESOLUTION, double{form.resolution});
  }
  if (form.deflates) TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
  if (!form.no_data.empty()) mark_no_data(tiff, form.no_data);
  const std::vector<uint16_t> extras(pixels.channels() - colors,
                                     form.alpha ? EXTRASAMPLE_UNASSALPHA : EXTRASAMPLE_UNSPECIFIED);
  if (!extras.empty()) TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, extras.size(), extras.data());
  TIFFSetField(tiff, form.tile > 0 ? TIFFTAG_TILEWIDTH : TIFFTAG_ROWSPERSTRIP, form.tile > 0 ? form.tile : 5);
  if (form.tile > 0) TIFFSetField(tiff, TIFFTAG_TILELENGTH, form.tile);
  write_blocks(tiff, pixels, form);
  TIFFClose(tiff);
}

void write_tiff_pages(const std::string& path, const std::vector<cv::Mat>& pages, TiffForm form) {
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  for (const cv::Mat& page : pages) {
    write_tiff_as(path, page, form);
    form.appends = true;
    form.description.clear();
  }
}

void write_nifti_as(const std::string& path, const std::vector<cv::Mat>& planes, const NiftiForm& form) {
  std::string bytes = form.second_version ? nifti_start(planes, form, nifti_swap_as_nifti2)
                                          : nifti_start(planes, form, nifti_swap_as_nifti1);
  for (const cv::Mat& plane : planes) {
    const cv::Mat dense = plane.clone();
    if (form.swapped && dense.elemSize() > 1)
      nifti_swap_Nbytes(dense.size().area(), static_cast<int>(dense.elemSize()), dense.data);
    bytes.append(dense.ptr<char>(), dense.total() * dense.elemSize());
  }
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  std::filesystem::remove(path);
  gzFile file = gzopen(path.c_str(), path.ends_with(".gz") ? "wb1" : "wbT");
  gzfwrite(bytes.data(), 1, bytes.size(), file);
  gzclose(file);
}

void write_webp_as(const std::string& path, const cv::Mat& pixels, bool lossless) {
  uint8_t* bytes = nullptr;
  const auto stride = static_cast<int>(pixels.step);
  const auto exactly = pixels.channels() == 4 ? WebPEncodeLosslessRGBA : WebPEncodeLosslessRGB;
  const auto roughly = pixels.channels() == 4 ? WebPEncodeRGBA : WebPEncodeRGB;
  const size_t count = lossless ? exactly(pixels.data, pixels.cols, pixels.rows, stride, &bytes)
                                : roughly(pixels.data, pixels.cols, pixels.rows, stride, 100, &bytes);
  write_file(path, {reinterpret_cast<const char*>(bytes), count});
  WebPFree(bytes);
}

}  // namespace dyseg::test

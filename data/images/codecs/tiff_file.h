#pragma once

#include <array>
#include <cstdio>

#include <tiffio.h>

#include <dyseg/data/images/codecs/codecs.h>

namespace dyseg {

/// An open file that keeps libtiff's last message instead of printing it.
class TiffFile {
 public:
  TiffFile(const std::string& path, const char* mode) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                               TIFFOpenOptionsFree);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep_message, &error_);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), keep_message, &warning_);
    tiff_.reset(TIFFOpenExt(path.c_str(), mode, options.get()));
    check(tiff_ != nullptr);
  }

  TIFF* get() const { return tiff_.get(); }
  void check(bool succeeded) const {
    if (!succeeded) throw Error("bad or truncated TIFF data: {}", error_.data());
  }
  template <class T>
  T field(uint32_t tag) const {
    T value{};
    TIFFGetFieldDefaulted(get(), tag, &value);
    return value;
  }

 private:
  using Message = std::array<char, 256>;
  static int keep_message(TIFF* /*tiff*/, void* message, const char* /*module*/, const char* format,
                          va_list arguments) {
    std::vsnprintf(static_cast<Message*>(message)->data(), sizeof(Message), format, arguments);
    return 1;
  }

  Message error_{}, warning_{};
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

/// GeoTIFF's tags: pixel scale, tie points, transformation, and the three of its keys.
constexpr std::array<std::pair<uint32_t, TIFFDataType>, 6> kGeoTags{{{33550, TIFF_DOUBLE},
                                                                     {33922, TIFF_DOUBLE},
                                                                     {34264, TIFF_DOUBLE},
                                                                     {34735, TIFF_SHORT},
                                                                     {34736, TIFF_DOUBLE},
                                                                     {34737, TIFF_ASCII}}};

}  // namespace dyseg

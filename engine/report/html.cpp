#include <algorithm>
#include <cstdint>

#include <fmt/core.h>

#include <dyseg/engine/report/html.h>

namespace dyseg {

std::string html_escaped(std::string_view text) {
  constexpr std::string_view kMarkup = "&<>\"'";
  std::string escaped;
  for (const char letter : text) {
    escaped += kMarkup.find(letter) == std::string_view::npos ? std::string(1, letter) : fmt::format("&#{};", +letter);
  }
  return escaped;
}

std::string data_url(std::string_view media_type, std::string_view bytes) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string url = fmt::format("data:{};base64,", media_type);
  for (size_t start = 0; start < bytes.size(); start += 3) {
    const size_t count = std::min<size_t>(bytes.size() - start, 3);
    uint32_t bits = 0;
    for (size_t i = 0; i < 3; ++i) bits = bits << 8 | (i < count ? static_cast<uint8_t>(bytes[start + i]) : 0U);
    for (size_t i = 0; i < 4; ++i) url += i <= count ? kDigits[bits >> (18 - 6 * i) & 63] : '=';
  }
  return url;
}

}  // namespace dyseg

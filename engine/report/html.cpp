#include <algorithm>
#include <cstdint>

#include <fmt/core.h>
#include <nettle/base64.h>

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
  std::string digits(BASE64_ENCODE_RAW_LENGTH(bytes.size()), '\0');
  base64_encode_raw(digits.data(), bytes.size(), reinterpret_cast<const uint8_t*>(bytes.data()));
  return fmt::format("data:{};base64,{}", media_type, digits);
}

}  // namespace dyseg

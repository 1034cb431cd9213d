#pragma once

#include <string>
#include <string_view>

namespace dyseg {

/// As text of an element or of a quoted attribute.
std::string html_escaped(std::string_view text);
std::string data_url(std::string_view media_type, std::string_view bytes);

}  // namespace dyseg

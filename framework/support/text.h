#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dyseg {

std::string lower_case(std::string_view text);
std::string_view trim(std::string_view text);
std::vector<std::string> split(std::string_view text, std::string_view separator);

/// "a, b, c", cut off after `most` items with "and 5 more".
std::string join(const std::vector<std::string>& items, size_t most = SIZE_MAX);

/// Empty unless the whole text is a number.
std::optional<double> parse_number(std::string_view text);
std::optional<int64_t> parse_integer(std::string_view text);

/// " Did you mean 'x'?" if a known name is close to `name`, else "".
std::string suggest(std::string_view name, const std::vector<std::string>& known);

/// "512 B", "1.5 MiB", "7420 MiB".
std::string format_bytes(size_t bytes);
/// Reads "2GiB", "512MB", "1.5G" or a plain count of bytes.
std::optional<size_t> parse_bytes(std::string_view text);

}  // namespace dyseg

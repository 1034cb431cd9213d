// What the names of files and folders say.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <dyseg/framework/value.h>

namespace dyseg {

/// The files at any depth, sorted, also through links. Hidden names, and folders named in `skipped`, are passed over.
std::vector<std::string> files_under(const std::string& folder, const std::vector<std::string>& skipped = {});
/// Those that are images. It warns of any other that is not a usual companion of images.
std::vector<std::string> images_under(const std::string& folder, const std::vector<std::string>& skipped = {},
                                      bool (*is_wanted_too)(const std::string&) = nullptr);

/// `path` as seen from `folder`, without following links.
std::string relative_to(const std::string& path, const std::string& folder);

inline const std::vector<std::string> kMaskSuffixes{"_mask", "_label", "_gt", "_seg", "_L"};
std::string without_mask_suffix(std::string stem);

enum class Split { None, Train, Val, Test };
const char* name_of(Split split);
/// Of a name such as "train", "Validation" or "instances_val2017".
Split split_named(const std::string& name);
/// Of the last folder in a file's path that names one.
Split split_of_path(const std::string& path);

/// Looks for a path from a config in the working directory, then beside the config, then under `also_under`.
/// One that starts with $CONFIG_DIR is only beside the config.
std::optional<std::string> find_path(const Value& path, const std::string& also_under = "");
/// As find_path, but throws an InputError that lists where it looked.
std::string resolve_path(const Value& path, const std::string& also_under = "");

/// For a command that the user is to paste.
std::string shell_word(const std::string& path);

}  // namespace dyseg

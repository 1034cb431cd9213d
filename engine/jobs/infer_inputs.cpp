#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include <dyseg/data/datasets/folders.h>
#include <dyseg/data/datasets/lists/list_file.h>
#include <dyseg/data/images/image_file.h>
#include <dyseg/engine/jobs/infer_job.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/support/log.h>

namespace dyseg {
namespace fs = std::filesystem;
namespace {

/// Results mirror the input's place below `base`, and never leave the output folder.
InferInput named_from(const fs::path& path, const fs::path& base) {
  fs::path name = relative_to(path, base);
  if (name.empty() || *name.begin() == "..") name = path.filename();
  if (!can_write_image(name)) name += ".png";
  return {path, name, fs::path(name).replace_extension()};
}

void expand(const fs::path& source, const std::string& encoding, std::vector<InferInput>& inputs) {
  if (!fs::exists(source)) throw InputError("{}: there is no such image, folder or list", source.string());
  if (fs::is_directory(source)) {
    const auto images = images_under(source, {kMaskFolder, kOverlayFolder});
    if (images.empty()) throw InputError("{}: the folder holds no {} image", source.string(), kImageFormats);
    for (const std::string& image : images) inputs.push_back(named_from(image, source));
  } else if (has_image_extension(source) || has_image_signature(source) || !other_format_of(source).empty()) {
    inputs.push_back(named_from(source, source.parent_path()));
  } else {
    const Listing listing = read_list_file(source, source.parent_path(), Labels::Ignored, " ", encoding);
    for (const std::string& warning : listing.warnings) log_warning("{}", warning);
    listing.require_complete();
    for (const FilePair& files : listing.pairs) {
      inputs.push_back(named_from(files.image, source.parent_path()));
    }
  }
}

}  // namespace

std::vector<InferInput> find_infer_inputs(const std::vector<std::string>& sources, const std::string& encoding) {
  std::vector<InferInput> inputs;
  for (const std::string& source : sources) expand(source, encoding, inputs);
  std::set<fs::path> seen;
  std::erase_if(inputs, [&](const InferInput& input) {
    return !seen.insert(fs::absolute(input.path).lexically_normal()).second;
  });

  std::map<std::string, int> uses;
  for (const InferInput& input : inputs) ++uses[input.mask_stem];
  std::map<std::string, std::string> owners;
  for (InferInput& input : inputs) {
    if (uses[input.mask_stem] > 1)
      input.mask_stem = input.overlay_name;  // a.jpg and a.png give a.jpg.png and a.png.png.
    if (const auto [owner, is_new] = owners.emplace(input.mask_stem, input.path); !is_new) {
      throw InputError(
          "{} and {} would overwrite each other's results. Give their common folder instead, or run them with "
          "different --save_dir.",
          owner->second, input.path);
    }
  }
  return inputs;
}

}  // namespace dyseg

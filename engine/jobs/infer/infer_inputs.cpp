#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include <dyseg/data/datasets/folders.h>
#include <dyseg/data/datasets/lists/list_file.h>
#include <dyseg/data/images/image_file.h>
#include <dyseg/engine/jobs/infer/infer_job.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace fs = std::filesystem;
namespace {

/// Results mirror the input's place below `base`, and never leave the output folder.
InferInput named_from(const std::string& path, const fs::path& base, const ImageForm& form) {
  const std::string file = file_of(path);
  fs::path name = relative_to(form.unmarked(file), base);
  if (name.empty() || *name.begin() == "..") name = fs::path(form.unmarked(file)).filename();
  const std::string stem = without_extension(name);
  std::string part = path.substr(file.size());
  std::ranges::replace_if(
      part, [](char letter) { return letter == '#' || letter == ':' || letter == '='; }, '_');
  const std::string extension = name.string().substr(stem.size());
  const std::string kind = lower_case(extension);
  if (has_video_extension(file)) return {path, stem, ".mp4"};
  if (can_write_image(name) || kind.starts_with(".nii")) return {path, stem + part, extension};
  const bool may_be_placed = kind == ".jp2" || kind == ".j2k" || kind == ".vrt" || kind == ".btf";
  return may_be_placed ? InferInput{path, stem + part, ".tif"} : InferInput{path, name.string() + part, ".png"};
}

void expand(const fs::path& source, const ImageForm& form, const std::string& encoding,
            std::vector<InferInput>& inputs) {
  const std::string file = file_of(source);
  if (!fs::exists(file)) throw InputError("{}: there is no such image, folder or list", source.string());
  const auto add = [&](const std::string& name, const fs::path& base) {
    const FilePart part = FilePart::parse(name);
    const auto first = form.first_file_for(part.file);
    inputs.push_back(named_from(first ? part.of_file(*first).name() : name, base, form));
  };
  if (fs::is_directory(file)) {
    std::vector<std::string> images = images_under(file, {kMaskFolder, kOverlayFolder, "objects"}, has_video_extension);
    if (images.empty()) throw InputError("{}: the folder holds no {} image, and no video", file, kImageFormats);
    // Beside images of several files, the others are labels and the like.
    const auto is_alone = [&](const std::string& image) {
      return form.files_of(image).size() == 1 && !form.first_file_for(image);
    };
    if (form.band_files.size() > 1 && !std::ranges::all_of(images, is_alone)) {
      if (const size_t count = std::erase_if(images, is_alone))
        log_warning("{} files in {} are left out, as the model's images are made of {}.", count, file,
                    join(form.band_files));
    }
    std::ranges::stable_partition(images, [&](const std::string& image) { return !form.first_file_for(image); });
    for (const std::string& image : images) add(image, source);
  } else if (has_image_extension(file) || has_video_extension(file) || has_image_signature(file) ||
             !other_format_of(file).empty()) {
    add(source, source.parent_path());
  } else {
    const Listing listing = read_list_file(source, source.parent_path(), Labels::Ignored, " ", encoding);
    for (const std::string& warning : listing.warnings) log_warning("{}", warning);
    listing.require_complete();
    for (const FilePair& files : listing.pairs) add(files.image, source.parent_path());
  }
}

}  // namespace

std::vector<InferInput> find_infer_inputs(const std::vector<std::string>& sources, const ImageForm& form,
                                          const std::string& encoding) {
  std::vector<InferInput> inputs;
  for (const std::string& source : sources) expand(source, form, encoding, inputs);
  std::set<fs::path> seen;
  std::erase_if(inputs, [&](const InferInput& input) {
    return !seen.insert(fs::absolute(input.path).lexically_normal()).second;
  });
  std::map<std::string, int> uses;
  for (const InferInput& input : inputs) ++uses[input.stem];
  std::map<std::string, std::string> owners;
  for (InferInput& input : inputs) {
    if (uses[input.stem] > 1) {  // a.jpg and a.png give a.jpg.png and a.png.png.
      const std::string own = fs::path(file_of(input.path))
                                  .filename()
                                  .string()
                                  .substr(fs::path(without_extension(file_of(input.path))).filename().string().size());
      input.stem += own;
      input.keeps_extension = own == input.extension;
    }
    if (const auto [owner, is_new] = owners.emplace(input.stem, input.path); !is_new) {
      throw InputError(
          "{} and {} would overwrite each other's results. Give their common folder instead, or run them with "
          "different --save_dir.",
          owner->second, input.path);
    }
  }
  return inputs;
}

}  // namespace dyseg

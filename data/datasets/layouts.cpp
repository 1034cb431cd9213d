// Where the files of each kind of data set lie.
#include <filesystem>

#include <dyseg/data/datasets/dataset.h>
#include <dyseg/data/datasets/folders.h>
#include <dyseg/data/datasets/text_file.h>
#include <dyseg/framework/registry.h>

namespace dyseg {
namespace {

namespace fs = std::filesystem;
using enum Option::Type;

class LaidOutDataset : public Dataset {
 public:
  LaidOutDataset(const Options& options, const std::function<Listing(const Options&)>& list)
      : Dataset(options, list(options)) {}
};

fs::path root_of(const Options& options) { return resolve_path(options["dataset_root"]); }

void add_pair(Listing& listing, const std::string& image, const std::string& label) {
  for (const std::string& file : {image, label}) {
    if (!fs::exists(file)) return listing.faults.push_back(fmt::format("{} does not exist", file));
  }
  listing.pairs.push_back({image, label});
}

/// Each image under `images`, with the label that has its path under `labels`, but for the ending.
Listing paired_by_name(const fs::path& images, const std::string& image_ending, const fs::path& labels,
                       const std::string& label_ending) {
  Listing listing;
  for (const std::string& image : fs::is_directory(images) ? images_under(images) : std::vector<std::string>()) {
    if (!image.ends_with(image_ending)) continue;
    const std::string name = fs::path(image).lexically_relative(images);
    add_pair(listing, image, labels / (name.substr(0, name.size() - image_ending.size()) + label_ending));
  }
  if (listing.pairs.empty() && listing.faults.empty())
    listing.faults.push_back(fmt::format("{} holds no *{}", images.string(), image_ending));
  return listing;
}

Listing without_labels(const Options& options) {
  const std::string root = root_of(options);
  const std::string source = options.has("train_path") ? resolve_path(options["train_path"], root) : root;
  if (!fs::is_directory(source))
    return read_list_file(source, root, Labels::Ignored, options.text("separator"), encoding_of(options));
  Listing listing;
  for (const std::string& image : images_under(source)) listing.pairs.push_back({image, ""});
  if (listing.pairs.empty()) listing.faults.push_back(fmt::format("{} holds no images", source));
  return listing;
}

Listing from_list(const Options& options) {
  if (options.text("mode") == kUnlabeledMode) return without_labels(options);
  const std::string key = dataset_mode(options, {"train", "val", "test"}) + "_path";
  if (!options.has(key)) options.all().fail("a Dataset in mode {} needs {}", options.text("mode"), key);
  const std::string root = root_of(options);
  const fs::path list = resolve_path(options[key], root);
  Listing listing = read_list_file(list, root, Labels::Required, options.text("separator"), encoding_of(options));
  const fs::path beside = options[key].origin().folder / list.filename();
  if (fs::path(options.text(key)).is_absolute() && fs::exists(beside) && !fs::equivalent(beside, list)) {
    listing.warnings.push_back(
        options[key].locate(fmt::format("this is not the {0} beside the config. If the folder was copied, start this "
                                        "path and dataset_root with $CONFIG_DIR.",
                                        list.filename().string())));
  }
  return listing;
}

Listing cityscapes(const Options& options) {
  const std::string mode = dataset_mode(options, {"train", "val", "test"});
  const fs::path root = root_of(options);
  return paired_by_name(root / "leftImg8bit" / mode, "_leftImg8bit.png", root / "gtFine" / mode,
                        "_gtFine_labelTrainIds.png");
}

Listing pascal_voc(const Options& options) {
  const std::string mode = dataset_mode(options, {"train", "val", "trainval", "trainaug"});
  const fs::path root = root_of(options) / "VOC2012";
  Listing listing;
  const auto add_split = [&](const std::string& split, const char* labels) {
    for (const TextLine& id : read_lines(root / "ImageSets/Segmentation" / (split + ".txt"), {encoding_of(options)})) {
      add_pair(listing, root / "JPEGImages" / (id.text + ".jpg"), root / labels / (id.text + ".png"));
    }
  };
  add_split(mode == "trainaug" ? "train" : mode, "SegmentationClass");
  if (mode == "trainaug") add_split("aug", "SegmentationClassAug");
  return listing;
}

Listing ade20k(const Options& options) {
  const char* split = dataset_mode(options, {"train", "val"}) == "train" ? "training" : "validation";
  return paired_by_name(root_of(options) / "images" / split, ".jpg", root_of(options) / "annotations" / split, ".png");
}

Option ade20k_label_map() {
  Value map = Value::map();
  for (int stored = 0; stored <= 150; ++stored)
    map.set(std::to_string(stored), Value::integer(stored == 0 ? 255 : stored - 1));
  return Option("label_map", Any, "the files count classes from 1, and 0 is ignored").by_default(map);
}

/// Of a data set whose lists have fixed names: the mode, and then `ending`.
auto listed_by_mode(const char* ending, const char* separator = " ") {
  return [=](const Options& options) {
    const fs::path root = root_of(options);
    const std::string list = root / (dataset_mode(options, {"train", "val", "test"}) + ending);
    return read_list_file(list, root, Labels::Required, separator, encoding_of(options));
  };
}

using Layout = Register<Dataset, LaidOutDataset>;
const Layout kDataset(
    "Dataset", "Files named by a list: on each line an image and its label, relative to dataset_root.",
    Dataset::with_common_options(
        {Option("train_path", Text, "the list for mode train; of an unlabeled_dataset, a list or a folder").optional(),
         Option("val_path", Text, "the list for mode val").optional(),
         Option("test_path", Text, "the list for mode test").optional(),
         Option("separator", Text, "what stands between the two paths").by_default(" ")}),
    from_list);
const Layout kCityscapes("Cityscapes", "leftImg8bit/ and gtFine/, with *_labelTrainIds.png.",
                         Dataset::with_common_options({}, 19), cityscapes);
const Layout kPascalVoc("PascalVOC", "VOC2012/. Its modes are train, val, trainval and trainaug.",
                        Dataset::with_common_options({}, 21), pascal_voc);
const Layout kAde20k("ADE20K", "images/ and annotations/, each with training/ and validation/.",
                     Dataset::with_common_options({ade20k_label_map()}, 150), ade20k);
const Layout kOpticDisc("OpticDiscSeg", "train_list.txt, val_list.txt and test_list.txt.",
                        Dataset::with_common_options({}, 2), listed_by_mode("_list.txt"));
Layout retinal_vessels(const char* name) {
  return {name, "Retinal vessels: train_list.txt and val_list.txt.", Dataset::with_common_options({}, 2),
          listed_by_mode("_list.txt")};
}
const Layout kVessels[] = {retinal_vessels("CHASEDB1"), retinal_vessels("DRIVE"), retinal_vessels("HRF"),
                           retinal_vessels("STARE")};
const Layout kRoads("MiniDeepGlobeRoadExtraction", "train.txt and val.txt, with | between the paths.",
                    Dataset::with_common_options({}, 2), listed_by_mode(".txt", "|"));
const Layout kPeople("PPHumanSeg14K", "train.txt, val.txt and test.txt.", Dataset::with_common_options({}, 2),
                     listed_by_mode(".txt"));

}  // namespace

}  // namespace dyseg

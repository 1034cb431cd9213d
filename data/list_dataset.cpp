#include <dyseg/data/dataset.h>
#include <dyseg/data/paths.h>
#include <dyseg/framework/registry.h>
#include <dyseg/framework/text.h>

namespace dyseg {
namespace {

std::vector<FilePair> listed_files(const Options& options) {
  const std::string mode = lower_case(options.text("mode"));
  if (mode != "train" && mode != "val" && mode != "test")
    options["mode"].fail("must be train, val or test, found '{}'", mode);
  const std::string list_key = mode + "_path";
  if (!options.has(list_key)) options.all().fail("a Dataset in mode {} needs {}", mode, list_key);
  if (options.boolean("edge")) options["edge"].fail("no dyseg loss uses edge labels. Set it to false.");
  const std::string root = resolve_path(options["dataset_root"]);
  return read_list_file(resolve_path(options[list_key], root), root, Labels::Required, options.text("separator"));
}

class ListDataset : public Dataset {
 public:
  explicit ListDataset(const Options& options) : Dataset(options, listed_files(options)) {}
};

using enum Option::Type;

const Register<Dataset, ListDataset> kDataset(
    "Dataset", "Files named by a list: on each line an image and its label, relative to dataset_root.",
    Dataset::with_common_options(
        {Option("train_path", Text, "the list for mode train").optional(),
         Option("val_path", Text, "the list for mode val").optional(),
         Option("test_path", Text, "the list for mode test").optional(),
         Option("separator", Text, "what stands between the two paths").by_default(" "),
         Option("edge", Boolean, "PaddleSeg's edge labels; only false works").by_default(false)}));

}  // namespace
}  // namespace dyseg

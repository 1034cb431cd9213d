// Whatever the classes, shape, bands, files, model and command, a job stays under its limit or is refused at once.
#include <cmath>
#include <filesystem>
#include <fstream>

#include "support/image_writers.h"
#include "support/images.h"
#include "tools/program.h"

namespace dyseg::test {
namespace {

struct Draw {
  explicit Draw(int seed) {
    RandomStream random(RandomKey(seed).derive("memory"));
    const auto one_of = [&]<class T>(std::initializer_list<T> all) {
      return all.begin()[random.integer(0, std::ssize(all) - 1)];
    };
    classes = one_of({2, 19, 300, 1000, 4096});
    bands = one_of({1, 3, 3, 3, 12, 200, 512});
    files = one_of({1, 1, 1, 3, 150});
    // As large as runs in a few seconds.
    const int pixels = std::max(16, std::min({2'000'000, 60'000'000 / classes, 20'000'000 / bands}) / files);
    const int thin = std::min(one_of({1, 3, 20, 100, 1'000'000}), static_cast<int>(std::sqrt(pixels)));
    size = {std::min(pixels / thin, 1'000'000), thin};
    if (random.chance(0.3)) std::swap(size.width, size.height);
    model = fmt::format("{{pp_out_channels: 16, backbone: {{type: {}, output_stride: {}, base_channels: 4}}}}",
                        one_of({"ResNet18_vd", "ResNet18", "ResNet50_vd"}), one_of({8, 16, 32}));
    command = one_of({"train --config drawn.yml --do_eval --save_dir new --overwrite", "eval --config drawn.yml",
                      "eval --config drawn.yml --is_slide --crop_size 256 128",
                      "eval --config drawn.yml --aug_eval --scales 0.5 1.25", "infer many", "infer many --save_areas",
                      "infer many --aug_pred --flip_horizontal"});
    listed = one_of({0, 0, 20'000});
    limit_mib = random.integer(100, 260);
  }

  std::string describe() const {
    return fmt::format("{} under {} MiB: {} classes, {} files of {} x {} x {}, {} listed, {}", command, limit_mib,
                       classes, files, size.width, size.height, bands, listed, model);
  }

  int classes, bands, files;
  int listed;  ///< More pairs for training, which are small and have long paths.
  cv::Size size;
  std::string model, command;
  int64_t limit_mib;
};

class MemoryProperty : public ProgramTest, public testing::WithParamInterface<int> {
 protected:
  void write_pair(const std::string& name, cv::Size size) const {
    const cv::Mat samples = random_pixels(size.height, size.width * draw.bands, CV_8U);
    write_tiff_as(dir / (name + ".tif"), samples.reshape(draw.bands), {});
    write_png_as(dir / (name + ".png"), random_pixels(size.height, size.width, CV_16U, draw.classes), {.bits = 16});
  }

  void write_job() const {
    write_pair("small", {40, 40});
    write_pair("drawn", draw.size);
    std::string list;
    std::filesystem::create_directory(dir / "many");
    for (int i = 0; i < draw.files; ++i) {
      std::filesystem::create_hard_link(dir / "drawn.tif", dir / fmt::format("many/{}.tif", i));
      list += fmt::format("many/{}.tif drawn.png\n", i);
    }
    dir.write("drawn.txt", list);
    const std::string folder = fmt::format("{0}/{0}/{0}/{0}", std::string(250, 'x'));
    std::filesystem::create_directories(dir / folder);
    write_pair(folder + "/a", {2, 2});
    std::ofstream train_list(dir / "train.txt");
    train_list << list;
    for (int i = 0; i < draw.listed; ++i) train_list << folder << "/a.tif " << folder << "/a.png\n";
    dir.write("small.txt", "small.tif small.png\n");
    const auto config = [&](const std::string& list_name) {
      const std::string data =
          fmt::format("dataset_root: ., num_classes: {}, img_channels: {}", draw.classes, draw.bands);
      return fmt::format(R"(
_base_: job.yml
iters: 2
batch_size: 1
model: {0}
loss: {{types: [{{type: CrossEntropyLoss}}]}}
train_dataset: {{{1}, train_path: {2}, transforms: [{{type: RandomPaddingCrop, crop_size: [64, 48]}}, {{type: Normalize}}]}}
val_dataset: {{{1}, val_path: drawn.txt, accept: shared_images}}
)",
                         draw.model, data, list_name);
    };
    dir.write("small.yml", config("small.txt"));
    dir.write("drawn.yml", config("train.txt"));
  }

  Outcome run_under(int64_t limit_mib) const {
    Outcome outcome = run(fmt::format("{} --device cpu --threads 2 --memory_limit {}MiB", draw.command, limit_mib));
    EXPECT_LE(outcome.peak_mib, limit_mib) << outcome.output.substr(0, 2000);
    return outcome;
  }

  Draw draw{GetParam()};
};

TEST_P(MemoryProperty, TheLimitHoldsOrTheRefusalNamesOneThatDoes) {
  SCOPED_TRACE(draw.describe());
  write_job();
  succeed("train --config small.yml --device cpu --iters 1");
  Outcome outcome = run_under(draw.limit_mib);
  // Training's list, its steps and its evaluation are planned one after the other.
  for (int refusals = 0; outcome.status == 2 && refusals < (draw.command.starts_with("train") ? 3 : 1); ++refusals) {
    EXPECT_THAT(outcome.output, testing::Not(testing::ContainsRegex("Training PSPNet|Start evaluating")));
    outcome = run_under(number_after("--memory_limit ", outcome.output));
  }
  EXPECT_EQ(outcome.status, 0) << outcome.output.substr(0, 2000);
  EXPECT_THAT(outcome.output, testing::Not(HasSubstr("The evaluation failed")));
}

int seed_count() {
  const char* count = std::getenv("DYSEG_MEMORY_SEEDS");
  return count == nullptr ? 16 : std::stoi(count);
}

INSTANTIATE_TEST_SUITE_P(Seeds, MemoryProperty, testing::Range(0, seed_count()));
INSTANTIATE_TEST_SUITE_P(VeryWide, MemoryProperty, testing::Values(167));

}  // namespace
}  // namespace dyseg::test

#include <filesystem>

#include <dyseg/engine/report/html.h>
#include <dyseg/framework/support/files.h>
#include <dyseg/ops/ops.h>

#include "tools/program.h"

namespace dyseg::test {
namespace {

using testing::Not;

class Reports : public ProgramTest {
 protected:
  Reports() {
    dir.write("scenes/class_names.txt", "<script>alert(1)</script>\n=1+1\nsay \"a\", b\n-x;@y\nsky & sea\nplain\n");
  }
};

TEST(Html, DataUrlsArePadded) {
  EXPECT_EQ(data_url("a/b", "fooba"), "data:a/b;base64,Zm9vYmE=");
  EXPECT_EQ(data_url("a/b", "\xfb\xff\xfe\x80"), "data:a/b;base64,+//+gA==");
}

TEST_F(Reports, ThePageShowsTheRunAndKeepsNamesAsText) {
  succeed("train --config job.yml --do_eval --log_iters 2");
  const std::string page = read_file(dir / "output/report.html");
  EXPECT_THAT(page, AllOf(HasSubstr("iteration 6 of 6"), HasSubstr("<b>Loss</b>"), HasSubstr("<b>Memory, MiB</b>"),
                          HasSubstr("&#60;script&#62;alert(1)"), HasSubstr("sky &#38; sea"), Not(HasSubstr("<script")),
                          Not(HasSubstr("http:")), Not(HasSubstr("https:"))));

  // An image whose label is the model's own answer has no wrong pixel, and so comes last.
  succeed("infer scenes/images/val_000.png");
  std::filesystem::copy(dir / "output/result/pseudo_color_prediction/val_000.png", dir / "scenes/own.png");
  std::filesystem::copy(dir / "scenes/images/val_000.png", dir / "scenes/<i>.png");
  dir.write("scenes/val.txt", "<i>.png own.png\nimages/val_001.png labels/val_001.png\n");
  succeed("eval --config job.yml");
  EXPECT_THAT(
      read_file(dir / "output/report.html"),
      AllOf(HasSubstr("<b>Loss</b>"),
            testing::ContainsRegex("val_001.png</b>.*&#60;i&#62;.png</b> [^<]* IoU of 100.0, and 0.0% of the")));
}

TEST_F(Reports, ABrokenHistoryOrAnUnwritablePageCostsNoScores) {
  succeed("train --config job.yml");
  dir.write("output/metrics.jsonl",
            "[1]\n{\"kind\":\"train\",\"iter\":\"x\"}\n{\"iter\":1,\"kind\":\"train\",\"loss\":2}\n{\"it");
  succeed("eval --config job.yml --report pages/mine.html");
  EXPECT_THAT(read_file(dir / "pages/mine.html"), HasSubstr("last 2</span>"));
  std::filesystem::remove(dir / "output/report.html");
  dir.write("output/report.html/in_the_way", "");
  EXPECT_THAT(succeed("eval --config job.yml"), AllOf(HasSubstr("mIoU"), HasSubstr("The report was not written")));
}

TEST_F(Reports, ProbabilitiesAndAreasAgreeWithTheMask) {
  succeed("train --config job.yml");
  std::filesystem::copy(dir / "scenes/images/val_000.png", dir / "+a.png");
  dir.write("broken.png", "not an image");
  expect_exit(2, "infer broken.png +a.png --save_dir . --save_logits --save_probabilities --save_areas");
  const Tensor logits = read_npy(dir / "logits/+a.npy");
  EXPECT_LT(relative_error(read_npy(dir / "probabilities/+a.npy"), softmax(logits)), 1e-6);

  const auto ids = argmax(logits).to_vector<int32_t>();
  const std::vector<std::string> cells{
      "<script>alert(1)</script>", "'=1+1", R"(say ""a"", b)", "'-x;'@y", "sky & sea", "plain"};
  std::string expected = "image,class_id,class_name,pixels,share\r\n";
  for (int id = 0; id < 6; ++id) {
    const int64_t pixels = std::ranges::count(ids, id);
    expected += fmt::format("\"'+a.png\",{},\"{}\",{},{:.6f}\r\n", id, cells[id], pixels,
                            static_cast<double>(pixels) / static_cast<double>(ids.size()));
  }
  EXPECT_EQ(read_file(dir / "areas.csv"), expected);
}

}  // namespace
}  // namespace dyseg::test

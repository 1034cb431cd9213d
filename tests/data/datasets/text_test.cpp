// Lists, class tables and folders, as people keep them.
#include <filesystem>

#include <fmt/ranges.h>

#include <dyseg/data/datasets/class_table.h>
#include <dyseg/data/datasets/dataset.h>
#include <dyseg/data/datasets/folders.h>
#include <dyseg/framework/support/text.h>

#include "support/images.h"
#include "support/support.h"

namespace dyseg::test {
namespace {

using testing::IsEmpty;

class Texts : public testing::Test {
 protected:
  Texts() {
    for (const char* name : {"a1.png", "a2.png", "a3.png", "m/1.png", "m/2.png", "m/3.png"}) dir.write(name, "");
    dir.write("list.txt", "a1.png m/1.png");
  }

  std::shared_ptr<Dataset> open(const std::string& keys = "num_classes: 2") const {
    std::shared_ptr<Dataset> dataset;
    log_of([&] {
      dataset = build_dataset(yaml(fmt::format(
          "{{type: Dataset, dataset_root: {}, train_path: list.txt, transforms: [], {}}}", dir.path(), keys)));
    });
    return dataset;
  }
  Listing list(const std::string& text) const {
    return read_list_file(dir.write("list.txt", text), dir.path(), Labels::Required);
  }
  ClassTable table(const std::string& name, const std::string& text) const {
    return ClassTable::read(dir.write(name, text), {});
  }

  TempDir dir;
};

TEST_F(Texts, AnEncodingIsNamedAndNeverGuessed) {
  dir.write("class_names.txt",
            "Stra\xdf"
            "e\nB\xe4ume\n");
  EXPECT_THAT(input_error([&] { open(); }), AllOf(HasSubstr("another encoding at byte 4"), HasSubstr("`encoding`")));
  const auto named = open("num_classes: 2, encoding: windows-1252");
  EXPECT_THAT(named->facts().class_names, ElementsAre("Straße", "Bäume"));
  EXPECT_THAT(named->warnings(), IsEmpty());
  dir.write("class_names.txt", "\xd2\xb6\n\xc6\xac\n");  // It is valid UTF-8 too.
  EXPECT_THAT(open("num_classes: 2, encoding: gbk")->facts().class_names, ElementsAre("叶", "片"));
  dir.write("class_names.txt", "\ufeffStraße\nBäume\n");
  EXPECT_THAT(open("num_classes: 2, encoding: windows-1252")->facts().class_names, ElementsAre("Straße", "Bäume"));
  EXPECT_THAT(input_error([&] { open("num_classes: 2, encoding: klingon"); }), HasSubstr("'klingon' is not known"));
}

TEST_F(Texts, LongTextComesWholeWhereverItsLettersFall) {
  for (size_t shift = 0; shift < 4; ++shift) {
    std::string text(shift, 'a');
    for (int i = 0; i < 40'000; ++i) text += "🚗";
    EXPECT_TRUE(read_text(dir.write("long.txt", text + "\r\n")) == text + "\n");
  }
  EXPECT_THAT(input_error([&] { read_text(dir.write("cut.txt", "ab\xf0\x9f")); }), HasSubstr("at byte 2"));
}

TEST_F(Texts, AHeaderNamesTheColumnsInAnyOrder) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    RandomStream random{RandomKey(seed)};
    const std::string cut = std::array{",", ";", "\t"}[random.integer(0, 2)];
    std::vector<std::array<std::string, 2>> columns{
        {std::array{"image", "IMG_PATH", "file_name"}[seed % 3], "a{}.png"},
        {std::array{"Mask", "label_path", "gt", "image_mask"}[seed % 4], "m/{}.png"}};
    if (random.chance(0.5)) columns.push_back({"note", fmt::format(R"("seen{} twice")", cut)});
    if (random.chance(0.5)) columns.push_back({"image_id", "{}"});
    random.shuffle(columns);
    if (random.chance(0.5)) columns.insert(columns.begin(), {"", "{}"});
    std::string text;
    for (int row = 0; row <= 3; ++row) {
      for (const auto& [name, cell] : columns) text += (row == 0 ? name : fmt::format(fmt::runtime(cell), row)) + cut;
      text.back() = '\n';
    }
    const Listing listing = list(text);
    EXPECT_THAT(listing.faults, IsEmpty()) << text;
    EXPECT_THAT(listing.warnings, IsEmpty()) << text;
    ASSERT_EQ(listing.pairs.size(), 3) << text;
    EXPECT_EQ(listing.pairs[2].image + listing.pairs[2].label, dir / "a3.png" + dir / "m/3.png") << text;
    EXPECT_EQ(read_list_file(dir / "list.txt", dir.path(), Labels::Ignored).pairs.at(2).image, dir / "a3.png") << text;
  }
  EXPECT_EQ(list("mask,image,\n(png),(png),\nm/1.png,a1.png,0").pairs.at(0).label, dir / "m/1.png");
  EXPECT_EQ(list(",image,mask\n#N/A,a1.png,m/1.png\n#1,a2.png,m/2.png").pairs.at(0).image, dir / "a1.png");
  EXPECT_THAT(list("a1.png,m/1.png\n#REF!,m/2.png").faults, ElementsAre(HasSubstr("list.txt:2")));
  EXPECT_EQ(list(",0,1\n0,a1.png,m/1.png").pairs.at(0).label, dir / "m/1.png");
  EXPECT_THAT(list("image,mask,label\na1.png,m/1.png,m/2.png").faults, testing::Contains(HasSubstr("and 2 its label")));
  EXPECT_THAT(list("image,mask,part\na1.png,m/1.png,train\na2.png,m/2.png,val").faults,
              ElementsAre(HasSubstr("list.txt:3: column 'part' says val")));
}

TEST_F(Texts, AnySpreadsheetsListGivesItsPairs) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    RandomStream random{RandomKey(seed)};
    const auto one_of = [&](const std::vector<std::string>& choices) {
      return choices[random.integer(0, std::ssize(choices) - 1)];
    };
    const std::string cut = one_of({" ", "\t", ",", ";"});
    const std::string quote = one_of({"", "\""});
    const std::string end = one_of({"", cut}) + one_of({"\n", "\r\n", "\r"});
    std::string text = one_of({"", "\xef\xbb\xbf"});
    text += one_of({"", "My data" + end});
    text += one_of({"", fmt::format("Image{}Label{}", cut, end)});
    for (int i = 1; i <= 3; ++i) {
      text += fmt::format("{0}a{1}.png{0}{2}{0}m/{1}.png{0}{3}", quote, i, cut, end);
      text += one_of({"", end, cut + end, "# a9.png m/9.png" + end});
    }
    const Listing listing = list(text);
    EXPECT_THAT(listing.faults, IsEmpty()) << text;
    ASSERT_EQ(listing.pairs.size(), 3) << text;
    EXPECT_EQ(listing.pairs[2].label, dir / "m/3.png") << text;
  }
}

TEST_F(Texts, WhatIsOddInAListIsNamed) {
  EXPECT_THAT(list("Set 7\na1.png,m/1.png").warnings, ElementsAre(HasSubstr("list.txt:1: 'Set 7' names no image")));
  EXPECT_THAT(list("a9.png,m/9.png\na1.png,m/1.png").faults, ElementsAre(HasSubstr("list.txt:1")));
  EXPECT_THAT(list("a1.png,m/1.png,train").faults, ElementsAre(HasSubstr("more columns")));
  EXPECT_THAT(list("a1.png m/2.png\na2.png m/3.png\na3.png m/1.png").shifted, HasSubstr("3 pairs look shifted"));
  EXPECT_THAT(list("a1.png m/1.png\na2.png m/2.png").shifted, IsEmpty());
  for (const char* name : {"a11.png", "m/1_manual1.png", "m/11_manual1.png"}) dir.write(name, "");
  EXPECT_THAT(list("a1.png m/1_manual1.png\na11.png m/11_manual1.png").shifted, IsEmpty());
}

TEST_F(Texts, EachToolsClassTable) {
  EXPECT_THAT(table("labels.txt", "__ignore__\r\n_background_\r\n\r\ncat\r\n").names,
              ElementsAre("_background_", "cat"));
  const ClassTable cvat =
      table("labelmap.txt", "# label:color_rgb:parts:actions\nbackground:0,0,0::\nroad sign:250, 50, 83::\n");
  EXPECT_THAT(cvat.names, ElementsAre("background", "road sign"));
  EXPECT_EQ(cvat.color_map().at(StoredLabel::of_color(250, 50, 83)), 1);
  EXPECT_THAT(input_error([&] { table("labelmap.txt", "a:1,2,3::\nb:1,2,3::"); }),
              HasSubstr("labelmap.txt:2: 'b' has the colour of 'a'"));
  EXPECT_THAT(input_error([&] { table("labelmap.txt", "a:1,2,300::"); }), HasSubstr("expected name:red,green,blue"));
  EXPECT_THAT(input_error([&] { table("_classes.csv", "0,a\n2,b"); }),
              HasSubstr("_classes.csv:2: expected two cells, 1 and"));
  EXPECT_THAT(input_error([&] { table("_classes.csv", "0,a,checked"); }), HasSubstr("expected two cells"));
  EXPECT_THAT(input_error([&] { table("_classes.csv", "a,0\nb,1"); }), HasSubstr("no row starts with a class's id"));
  EXPECT_THAT(table("_classes.csv", "0.0,\"a, b\"").names, ElementsAre("a, b"));
  EXPECT_THAT(input_error([&] { table("classes.txt", fmt::format("{}", fmt::join(std::vector(4097, 'a'), "\n"))); }),
              HasSubstr("limit"));
}

TEST_F(Texts, NnUNetsAndTheDecathlonsLabelsInAnyOrder) {
  RandomStream random(RandomKey(8));
  for (int i = 0; i < 300; ++i) {
    std::vector<std::string> names(random.integer(1, 12));
    std::vector<std::string> entries;
    for (size_t id = 0; id < names.size(); ++id) {
      names[id] = fmt::format("organ {}", random.integer(0, 9) * 100 + id);
      entries.push_back(i % 2 == 0 ? fmt::format(R"("{}": {})", names[id], id)
                                   : fmt::format(R"("{}": "{}")", id, names[id]));
    }
    random.shuffle(entries);
    const std::string text = fmt::format("{{\"name\": \"a\",\r\n\"labels\": {{{}}}}}", join(entries));
    ASSERT_EQ(table("dataset.json", text).names, names);
    ASSERT_THAT(input_error([&] { table("dataset.json", damaged(text, random, "[]{}\":,-9")); }),
                testing::AnyOf(HasSubstr("dataset.json"), "(nothing was thrown)"));
  }
  EXPECT_EQ(table("dataset.json", R"({"labels": {"background": 0, "a": 1.0, "ignore": 2}})").ignored, 2);
  EXPECT_THAT(input_error([&] { table("dataset.json", "{\n\n\"a\": 1,}"); }), HasSubstr("line 3"));
  EXPECT_THAT(input_error([&] { table("dataset.json", R"({"labels": {"whole": [1, 2]}})"); }), HasSubstr("not one id"));
  EXPECT_THAT(input_error([&] { table("dataset.json", std::string(99, '[')); }), HasSubstr("32 levels"));
}

TEST_F(Texts, AnySpreadsheetsClassTableGivesItsNames) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    RandomStream random{RandomKey(seed)};
    const std::string cut = std::array{",", ", ", ";", "\t"}[random.integer(0, 3)];
    const char* quote = random.integer(0, 1) == 0 ? "" : "\"";
    std::vector<std::string> names(random.integer(1, 20));
    std::string text = seed % 3 == 0 ? "" : fmt::format("Pixel Value{}Class\r\n", cut);
    for (size_t id = 0; id < names.size(); ++id) {
      names[id] = fmt::format("é {}", random.integer(0, 99));
      text += fmt::format("{0}{1}{0}{2}{0}{3}{0}\r\n{4}\r\n", quote, id, cut, names[id],
                          random.integer(0, 1) == 0 ? "" : cut);
    }
    EXPECT_EQ(table("_classes.csv", text).names, names) << text;
  }
}

TEST_F(Texts, ClassesThatDisagreeAreReported) {
  dir.write("class_names.txt", "cat\ndog\n");
  EXPECT_THAT(open()->warnings(), IsEmpty());
  EXPECT_THAT(open("num_classes: 3")->warnings(), ElementsAre(HasSubstr("names 2 classes, but num_classes is 3")));
  EXPECT_THAT(input_error([&] { open("num_classes: 2, class_names: [dog, cat]"); }), HasSubstr("class 0 is 'dog'"));
  for (const std::string keys :
       {"[Katze, dog]", "[dog, cat], accept: other_classes", "[dog, cat], label_map: {0: 1, 1: 0}"})
    EXPECT_THAT(open("num_classes: 2, class_names: " + keys)->warnings(), ElementsAre(HasSubstr("but 'cat' in")));
  std::filesystem::remove(dir / "class_names.txt");
  EXPECT_THAT(open("num_classes: 300")->warnings(), ElementsAre(HasSubstr("Class 255 of 300")));
  EXPECT_THAT(open("num_classes: 300, ignore_index: 65535")->warnings(), IsEmpty());
}

TEST_F(Texts, FoldersAreFollowedThroughLinksAndStrangeFilesAreNamed) {
  dir.write("set/a.PNG", "");
  dir.write("set/b.heic", "");
  dir.write("set/notes.txt", "");
  std::filesystem::create_directory_symlink(dir / "m", dir / "set/linked");
  std::filesystem::create_directory_symlink(dir / "set", dir / "m/back");
  std::vector<std::string> images;
  EXPECT_THAT(log_of([&] { images = images_under(dir / "set"); }),
              AllOf(HasSubstr("1 files are left out"), HasSubstr("b.heic"),
                    HasSubstr("linked/back leads to files that are seen")));
  EXPECT_THAT(images, ElementsAre(dir / "set/a.PNG", dir / "set/linked/1.png", dir / "set/linked/2.png",
                                  dir / "set/linked/3.png"));
}

}  // namespace
}  // namespace dyseg::test

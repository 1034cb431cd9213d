#include <dyseg/framework/registry.h>
#include <dyseg/framework/support/text.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

struct Gadget {
  static constexpr const char* kKind = "gadget";
  explicit Gadget(Options given) : options(std::move(given)) {}
  Options options;
};

using enum Option::Type;

const Register<Gadget, Gadget> kWidget("Widget", "A test component.",
                                       {Option("count", Integer, "how many").within(1, 9),
                                        Option("rate", Number, "").by_default(0.5),
                                        Option("size", Size, "").by_default(8),
                                        Option("enabled", Boolean, "").by_default(false),
                                        Option("mode", Text, "").by_default("a").one_of({"a", "b"})});

TEST(Registry, FillsDefaultsAndImpliedValues) {
  const Options options =
      build<Gadget>(yaml("{type: Widget, size: [4, 3], enabled: True}"), yaml("{count: 2, other: 1}"))->options;
  EXPECT_EQ(options.integer("count"), 2);
  EXPECT_EQ(options.number("rate"), 0.5);
  EXPECT_EQ(options.size("size"), Size2(3, 4)) << "configs give the width first";
  EXPECT_TRUE(options.boolean("enabled"));
  EXPECT_EQ(build<Gadget>(yaml("{type: Widget, count: '7'}"), yaml("{count: 2}"))->options.integer("count"), 7);
}

TEST(Registry, RefusalsGiveThePlaceAndWhatWasMeant) {
  const auto refusal = [](const std::string& config) { return input_error([&] { build<Gadget>(yaml(config)); }); };
  EXPECT_EQ(refusal("type: Widget\ncount: 1\nrat: 2"),
            "test.yml:3: rat: Widget has no such option. Did you mean 'rate'?");
  EXPECT_THAT(refusal("type: widgit"),
              HasSubstr("test.yml:1: type: there is no gadget 'widgit'. Did you mean 'Widget'?"));
  EXPECT_THAT(refusal("count: 1"), HasSubstr("'type' names a gadget"));
  EXPECT_THAT(refusal("type: Widget"), HasSubstr("Widget needs count (integer, required): how many"));
  EXPECT_THAT(refusal("type: Widget\ncount: 1.5"),
              HasSubstr("test.yml:2: count: expected a whole number, found '1.5'"));
  EXPECT_THAT(refusal("type: Widget\ncount: 10"), HasSubstr("must be from 1 to 9"));
  EXPECT_THAT(refusal("{type: Widget, count: 1, rate: .nan}"), HasSubstr("expected a number"));
  EXPECT_THAT(refusal("{type: Widget, count: 1, size: [1, 2, 3]}"), HasSubstr("[width, height]"));
  EXPECT_THAT(refusal("{type: Widget, count: 1, mode: c}"), HasSubstr("one of a, b"));
}

TEST(Text, ReadsSizes) {
  EXPECT_EQ(parse_bytes("2GiB"), size_t{2} << 30);
  EXPECT_EQ(parse_bytes("1.5 g"), size_t{3} << 29);
  EXPECT_EQ(parse_bytes("500MB"), 500'000'000);
  for (const char* bad : {"", "GiB", "-1G", "0", "2 apples", "1e99"}) EXPECT_EQ(parse_bytes(bad), std::nullopt) << bad;
}

}  // namespace
}  // namespace dyseg::test

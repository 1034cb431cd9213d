#include <filesystem>

#include <dyseg/framework/support/files.h>
#include <dyseg/framework/weights/weight_files.h>

#include "support/support.h"

namespace dyseg::test {
namespace {

using namespace std::string_literals;

std::string safetensors_bytes(const std::string& header, const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

std::string refusal_of(const std::string& bytes) {
  const TempDir dir;
  return input_error([&] { read_weights(dir.write("weights", bytes)); });
}

TEST(Safetensors, RoundTripsAndStoresLogicalOrder) {
  const TempDir dir;
  const std::vector<float> values{1, 2, 3, 4, 5, 6};
  write_safetensors(dir / "w", {{{"a", from_vector<int64_t>({}, {-5})},
                                 {"b", cast(from_vector({1}, {2}), DType::BFloat16)},
                                 {"z", from_vector({1, 2, 1, 3}, values)}},
                                {{"note", "caf\u00e9"}}});
  EXPECT_THAT(read_file(dir / "w"), testing::EndsWith(std::string(reinterpret_cast<const char*>(values.data()), 24)));
  const WeightFile file = read_weights(dir / "w");
  EXPECT_EQ(file.tensors.at("z").to_vector(), values);
  EXPECT_EQ(file.tensors.at("b").item(), 2);
  EXPECT_THAT(file.tensors.at("a").to_vector<int64_t>(), ElementsAre(-5));
  EXPECT_EQ(file.metadata.at("note"), "caf\u00e9");
}

TEST(Safetensors, WidensHalfPrecision) {
  const TempDir dir;
  const auto bytes =
      safetensors_bytes(R"({"h":{"dtype":"F16","shape":[3],"data_offsets":[0,6]}})", "\x00\x3c\x00\xc1\x01\x00"s);
  EXPECT_THAT(read_weights(dir.write("w", bytes)).tensors.at("h").to_vector(), ElementsAre(1, -2.5, 0x1p-24));
}

TEST(Safetensors, AHeaderLengthThatLooksLikeAPickleIsStillRead) {
  const TempDir dir;
  std::string header = R"({"a":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}})";
  header.resize(0x480, ' ');
  EXPECT_EQ(read_weights(dir.write("w", safetensors_bytes(header, "\x07"))).tensors.at("a").item(), 7);
}

TEST(Safetensors, DamageIsNamed) {
  const auto with_entry = [](const std::string& entry) {
    return refusal_of(safetensors_bytes(R"({"w":{)" + entry + "}}", "12345678"));
  };
  EXPECT_THAT(with_entry(R"("dtype":"F32","shape":[4],"data_offsets":[0,16])"),
              AllOf(HasSubstr("tensor 'w'"), HasSubstr("truncated")));
  EXPECT_THAT(with_entry(R"("dtype":"F32","shape":[99999999999],"data_offsets":[0,8])"), HasSubstr("but it has 8"));
  EXPECT_THAT(with_entry(R"("dtype":"F8","shape":[8],"data_offsets":[0,8])"), HasSubstr("'F8' is not supported"));
  EXPECT_THAT(with_entry(R"("dtype":"F32")"), HasSubstr("header is damaged"));
  EXPECT_THAT(refusal_of(safetensors_bytes(std::string(10000, '['), "")), HasSubstr("nested too deeply"));
  EXPECT_THAT(refusal_of("not a weight file"), HasSubstr("header claims"));
  EXPECT_THAT(refusal_of(""), HasSubstr("only 0 bytes"));
  EXPECT_THAT(refusal_of("PK\x03\x04...."), HasSubstr("PyTorch"));
}

// tests/framework/weights/fixtures/README.md says how these files were made.
TEST(Pdparams, ReadsWhatPaddleWrote) {
  for (const char* name : {"protocol2", "protocol3", "protocol4", "with_numbers"}) {
    SCOPED_TRACE(name);
    const NamedTensors tensors =
        read_weights(source_path(fmt::format("tests/framework/weights/fixtures/{}.pdparams", name))).tensors;
    ASSERT_THAT(tensors, ElementsAre(testing::Key("bias"), testing::Key("weight")));
    EXPECT_EQ(tensors.at("weight").shape(), Shape({2, 2, 1, 2}));
    EXPECT_THAT(tensors.at("weight").to_vector(), ElementsAre(-1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2));
    EXPECT_THAT(tensors.at("bias").to_vector(), ElementsAre(0.1F, -0.2F));
  }
}

TEST(Pdparams, EveryTruncationIsRefusedAndNoChangedByteCrashes) {
  const TempDir dir;
  const std::string bytes = read_file(source_path("tests/framework/weights/fixtures/protocol2.pdparams"));
  for (size_t i = 1; i < bytes.size(); ++i) {
    EXPECT_THAT(input_error([&] { read_pdparams(dir.write("w", bytes.substr(0, i))); }), HasSubstr("truncated")) << i;
    std::string changed = bytes;
    changed[i] = static_cast<char>(changed[i] ^ (1 << i % 8));
    EXPECT_NO_THROW(input_error([&] { read_pdparams(dir.write("w", changed)); })) << i;
  }
}

TEST(Pdparams, RunsNothing) {
  const TempDir dir;
  const std::string command = "touch " + dir / "ran";
  const std::string call = "cos\nsystem\nU"s + static_cast<char>(command.size()) + command + "\x85R";
  EXPECT_TRUE(read_pdparams(dir.write("w", "\x80\x02}U\x01x" + call + "s.")).empty());
  EXPECT_FALSE(std::filesystem::exists(dir / "ran"));
}

TEST(OutputFile, LeavesTheOldFileUntilCommitted) {
  const TempDir dir;
  dir.write("a", "old");
  OutputFile(dir / "a").write("new");
  EXPECT_EQ(read_file(dir / "a"), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(dir.path()), {}), 1);
}

}  // namespace
}  // namespace dyseg::test

#include <filesystem>

#include <archive.h>
#include <archive_entry.h>

#include <dyseg/engine/pretrained.h>
#include <dyseg/engine/weight_cache.h>
#include <dyseg/framework/files.h>
#include <dyseg/framework/registry.h>
#include <dyseg/framework/text.h>
#include <dyseg/ops/internal_ops.h>

#include "support/support.h"
#include "support/web_server.h"

namespace dyseg::test {
namespace {

namespace fs = std::filesystem;

struct Member {
  std::string path, content, link_to = {};
};

std::string archive_of(const std::vector<Member>& members, bool zip = false) {
  std::string bytes(1 << 20, '\0');
  size_t used = 0;
  archive* writer = archive_write_new();
  zip ? archive_write_set_format_zip(writer) : archive_write_set_format_pax(writer);
  if (!zip) archive_write_add_filter_gzip(writer);
  archive_write_open_memory(writer, bytes.data(), bytes.size(), &used);
  for (const auto& [path, content, link_to] : members) {
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, path.c_str());
    archive_entry_set_mode(entry, 0644 | (link_to.empty() ? AE_IFREG : AE_IFLNK));
    if (!link_to.empty()) archive_entry_set_symlink(entry, link_to.c_str());
    archive_entry_set_size(entry, std::ssize(content));
    archive_write_header(writer, entry);
    archive_write_data(writer, content.data(), content.size());
    archive_entry_free(entry);
  }
  archive_write_free(writer);
  return bytes.substr(0, used);
}

class Download : public testing::Test {
 protected:
  Download() {
    setenv("XDG_CACHE_HOME", (dir / "cache").c_str(), 1);
    setenv("SEG_HOME", (dir / "paddleseg").c_str(), 1);
    setenv("HF_ENDPOINT", server.address().c_str(), 1);
    setenv("no_proxy", "127.0.0.1", 1);
  }

  static std::string fetch(const std::string& location) { return fetch_weights(Value::text(location)); }
  static std::string refusal(const std::string& location) {
    return input_error([&] { fetch(location); });
  }

  std::vector<std::string> all_files() const {
    std::vector<std::string> files;
    for (const auto& entry : fs::recursive_directory_iterator(dir.path())) {
      if (!entry.is_directory() || entry.is_symlink()) files.push_back(entry.path());
    }
    return files;
  }

  TempDir dir;
  WebServer server;
  const std::string weights = read_file(source_path("tests/framework/fixtures/protocol4.pdparams"));
};

TEST_F(Download, EachFormArrivesOnce) {
  server.serve("/timm/net/resolve/main/config.json", "{}");
  server.redirect("/timm/net/resolve/main/model.safetensors", server.serve("/blob", weights));
  const std::vector<Member> members{{"net/readme", "text"}, {"net/model.pdparams", weights}};
  for (const std::string& location :
       {server.serve("/a/model.pdparams?v=2", weights), server.serve("/net.tar.gz", archive_of(members)),
        server.serve("/net.zip", archive_of(members, true)), std::string("hf://timm/net")}) {
    const std::string path = fetch(location);
    EXPECT_EQ(read_file(path), weights) << location;
    const int requests = server.requests();
    EXPECT_EQ(fetch(location), path);
    EXPECT_EQ(server.requests(), requests);
  }
  EXPECT_NE(fetch(server.serve("/b/model.pdparams", weights)), fetch(server.serve("/c/model.pdparams", weights)));
}

TEST_F(Download, WhatIsCutShortOrNoWeightsLeavesNothingBehind) {
  const std::string archive = archive_of({{"net/model.pdparams", weights}});
  EXPECT_THAT(refusal(server.serve("/cut.pdparams", weights, 10)), HasSubstr("the download failed"));
  EXPECT_THAT(refusal(server.serve("/login.pdparams", "<html>Please log in</html>")), HasSubstr("was removed"));
  EXPECT_THAT(refusal(server.serve("/half.tar.gz", archive.substr(0, 150))), HasSubstr("not a whole tar or zip"));
  EXPECT_THAT(refusal(server.serve("/other.tar.gz", archive_of({{"a", "b"}}))),
              HasSubstr("no file named model.pdparams"));
  EXPECT_THAT(refusal(server.serve("/zeros.tar.gz", archive_of({{"model.pdparams", std::string(80 << 20, '\0')}}))),
              HasSubstr("over 100 times"));
  EXPECT_THAT(refusal(server.redirect("/local.pdparams", "file://" + source_path("README.md"))),
              HasSubstr("the download failed"));
  EXPECT_THAT(refusal("hf://timm/../../x"), HasSubstr("expected hf://OWNER/NAME"));
  EXPECT_THAT(refusal("ftp://host/a"), HasSubstr("https://, http:// or hf://"));
  EXPECT_THAT(all_files(), testing::IsEmpty());
}

TEST_F(Download, AnArchiveCannotWriteOutsideTheCache) {
  const std::string path = fetch(server.serve("/net.tar.gz", archive_of({{dir / "absolute", "x"},
                                                                         {"../../../../climbed", "x"},
                                                                         {"link/model.pdparams", "", dir / "target"},
                                                                         {"../../../../model.pdparams", weights}})));
  EXPECT_THAT(path, testing::StartsWith(dir / "cache/dyseg/pretrained/net-"));
  EXPECT_THAT(all_files(), ElementsAre(path));
}

TEST_F(Download, WithoutAServerTheFileCanBePutWhereTheMessageSays) {
  const std::string url = server.address() + "/net.tar.gz";
  const std::string message = refusal(url);
  EXPECT_THAT(message, HasSubstr("fetch " + url + " elsewhere"));
  write_file(message.substr(message.rfind(' ') + 1), archive_of({{"net/model.pdparams", weights}}));
  EXPECT_EQ(read_file(fetch(url)), weights);
  EXPECT_EQ(server.requests(), 1);
  write_file(dir / "paddleseg/pretrained_model/known/model.pdparams", weights);
  EXPECT_EQ(fetch(server.address() + "/known.tar.gz"), dir / "paddleseg/pretrained_model/known/model.pdparams");
}

/// tests/parity/check_torch.py compares with timm itself. These cover what is done to the weights afterwards.
class TimmWeights : public testing::Test {
 protected:
  static std::shared_ptr<Backbone> backbone(const std::string& type, int channels = 3) {
    auto made = build<Backbone>(yaml(fmt::format("{{type: {}, base_channels: 4, in_channels: {}}}", type, channels)));
    made->set_training(false);
    return made;
  }

  TimmWeights() {
    original->initialize(Device::cpu(), RandomKey(1));
    WeightFile file;
    for (const auto& [name, tensor] : original->state()) file.tensors.emplace(timm_name(name), tensor);
    write_safetensors(path, file);
  }

  static std::string timm_name(const std::string& name) {
    const std::vector<std::string> parts = split(name, ".");
    const bool convolves = parts[parts.size() - 2] == "_conv";
    const std::string leaf = parts.back() == "_mean"       ? "running_mean"
                             : parts.back() == "_variance" ? "running_var"
                                                           : parts.back();
    if (parts.size() == 3) return (convolves ? "conv1." : "bn1.") + leaf;
    const std::string layer = parts[1] == "short"
                                  ? fmt::format("downsample.{}", convolves ? 0 : 1)
                                  : fmt::format("{}{}", convolves ? "conv" : "bn", parts[1][4] - '0' + 1);
    return fmt::format("layer{}.{}.{}.{}", name[3] - '0' + 1, name[5], layer, leaf);
  }

  /// The first stage's output, away from the border.
  static Tensor inner_features(const Backbone& network, const Tensor& pixels, const Normalization& by) {
    const Shape channels{pixels.size(1)};
    return crop(
        network(normalize_pixels(pixels, from_vector(channels, by.mean), from_vector(channels, by.deviation)))[0], 8,
        4);
  }

  TempDir dir;
  const std::string path = dir / "model.safetensors";
  const std::shared_ptr<Backbone> original = backbone("ResNet18");
  const Normalization image_net{{0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}};
};

TEST_F(TimmWeights, GiveTheSameFeaturesUnderAnyNormalization) {
  const Tensor grey = sigmoid(random_tensor({1, 1, 80, 80}, 1)) * 255;
  const Tensor rgb = sigmoid(random_tensor({1, 3, 80, 80}, 2)) * 255;
  const auto error = [&](const Tensor& pixels, const Normalization& fed, const Normalization& expected) {
    const auto loaded = backbone("ResNet18", static_cast<int>(pixels.size(1)));
    EXPECT_THAT(log_of([&] { load_backbone(*loaded, "", path, "ResNet18", fed, Device::cpu()); }),
                HasSubstr("100/100 variables loaded"));
    const Tensor as_rgb = pixels.size(1) == 1 ? concat({pixels, pixels, pixels}) : pixels;
    return relative_error(inner_features(*loaded, pixels, fed), inner_features(*original, as_rgb, expected));
  };
  EXPECT_EQ(error(rgb, image_net, image_net), 0);
  EXPECT_LT(error(rgb, {{0.5F, 0.1F, 0.9F}, {0.5F, 1, 2}}, image_net), 1e-5);
  EXPECT_LT(error(grey, {{0.5F}, {0.5F}}, image_net), 1e-5);
  dir.write("config.json", R"({"pretrained_cfg": {"mean": [0.5, 0.5, 0.5], "std": [0.5, 0.5, 0.5]}})");
  EXPECT_LT(error(rgb, image_net, {{0.5F, 0.5F, 0.5F}, {0.5F, 0.5F, 0.5F}}), 1e-5);
}

TEST_F(TimmWeights, OfAnotherNetworkAreRefused) {
  const auto refusal = [&](const std::string& type, int channels) {
    const Normalization fed{std::vector(channels, 0.5F), std::vector(channels, 0.5F)};
    return input_error([&] { load_backbone(*backbone(type, channels), "", path, type, fed, Device::cpu()); });
  };
  EXPECT_THAT(refusal("ResNet18_vd", 3), HasSubstr("missing from the file: conv1_1"));
  EXPECT_THAT(refusal("ResNet18", 4), HasSubstr("conv1._conv.weight is [4, 3, 7, 7] but must be [4, 4, 7, 7]"));
}

}  // namespace
}  // namespace dyseg::test

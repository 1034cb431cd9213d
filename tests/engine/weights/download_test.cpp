#include <filesystem>

#include <archive.h>
#include <archive_entry.h>

#include <dyseg/engine/weights/hub.h>
#include <dyseg/framework/support/files.h>

#include "support/support.h"
#include "support/web_server.h"

namespace dyseg::test {
namespace {

using testing::Not;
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
    for (const char* name :
         {"HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_TOKEN",
          "HF_TOKEN_PATH", "HUGGING_FACE_HUB_TOKEN", "HF_HUB_DISABLE_IMPLICIT_TOKEN"})
      unsetenv(name);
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
  const std::string weights = read_file(source_path("tests/framework/weights/fixtures/protocol4.pdparams"));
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
    const auto requests = server.requests();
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
  const std::string url = server.answer_in_turn("/net.tar.gz", {"403 Forbidden\r\n\r\n"});
  const std::string message = refusal(url);
  EXPECT_THAT(message, HasSubstr("fetch " + url + " elsewhere"));
  write_file(message.substr(message.rfind(' ') + 1), archive_of({{"net/model.pdparams", weights}}));
  EXPECT_EQ(read_file(fetch(url)), weights);
  EXPECT_EQ(server.requests().size(), 1);
  write_file(dir / "paddleseg/pretrained_model/known/model.pdparams", weights);
  EXPECT_EQ(fetch(server.address() + "/known.tar.gz"), dir / "paddleseg/pretrained_model/known/model.pdparams");
}

class BrokenDownload : public Download {
 protected:
  /// Announces the whole file, and sends its first `sent` bytes.
  std::string start_of(size_t sent, const std::string& tag = "v1") const {
    return fmt::format("200 OK\r\nETag: \"{}\"\r\nContent-Length: {}\r\n\r\n{}", tag, weights.size(),
                       weights.substr(0, sent));
  }
  std::string rest_from(size_t first, const std::string& tag = "v1") const {
    return fmt::format("206 Partial Content\r\nETag: \"{}\"\r\nContent-Range: bytes {}-{}/{}\r\n\r\n{}", tag, first,
                       weights.size() - 1, weights.size(), weights.substr(first));
  }
  const std::string whole = start_of(weights.size());
};

TEST_F(BrokenDownload, ABusyServerIsAskedAgainWhenItSays) {
  const std::string url = server.answer_in_turn(
      "/a.pdparams", {"429 Too Many Requests\r\nRetry-After: 1\r\n\r\n", "503 Service Unavailable\r\n\r\n", whole});
  EXPECT_THAT(log_of([&] { EXPECT_EQ(read_file(fetch(url)), weights); }),
              AllOf(HasSubstr("429. Trying again in 1 s"), HasSubstr("503. Trying again")));
  EXPECT_THAT(refusal(server.answer_in_turn("/b.pdparams", {"429 Too Many Requests\r\nRetry-After: 4000\r\n\r\n"})),
              HasSubstr("come back in 4000 s"));
  EXPECT_EQ(server.requests().size(), 4);
}

TEST_F(BrokenDownload, GoesOnWhereItStoppedEvenInALaterRun) {
  const std::string url =
      server.answer_in_turn("/a.pdparams", {start_of(100), "404 Not Found\r\n\r\n", rest_from(100)});
  EXPECT_THAT(refusal(url), HasSubstr("404"));
  const std::string path = fetch(url);
  EXPECT_EQ(read_file(path), weights);
  EXPECT_THAT(server.requests(),
              ElementsAre(Not(HasSubstr("Range")), HasSubstr("Range: bytes=100-"), HasSubstr("Range: bytes=100-")));
  EXPECT_THAT(all_files(), ElementsAre(path));
}

TEST_F(BrokenDownload, StartsAgainUnlessTheRestBelongsToTheBeginning) {
  const std::string stale = "200 OK\r\nETag: \"v0\"\r\nContent-Length: 9999\r\n\r\n" + std::string(100, 'x');
  int count = 0;
  for (const std::string& answer : {rest_from(100), rest_from(90, "v0"), whole, std::string("416 Range\r\n\r\n")}) {
    const std::string url = server.answer_in_turn(fmt::format("/{}.pdparams", ++count), {stale, answer, whole});
    EXPECT_EQ(read_file(fetch(url)), weights) << count;
  }
}

TEST_F(BrokenDownload, TheLengthThatTheHubStatesIsChecked) {
  const std::string blob =
      server.answer_in_turn("/blob", {"200 OK\r\n\r\n" + weights.substr(1), "200 OK\r\n\r\n" + weights});
  const std::string url = server.answer_in_turn(
      "/a.pdparams", {fmt::format("302 Found\r\nLocation: {}\r\nX-Linked-Size: {}\r\n\r\n", blob, weights.size())});
  EXPECT_THAT(log_of([&] { EXPECT_EQ(read_file(fetch(url)), weights); }), HasSubstr("were announced"));
}

class Hub : public Download {
 protected:
  void serve_model(const std::string& revision) {
    server.serve("/timm/net/resolve/" + revision + "/config.json", revision);
    server.serve("/timm/net/resolve/" + revision + "/model.safetensors", weights);
  }

  /// As huggingface_hub lays it out.
  void cache_in(const std::string& hub, const std::string& file) const {
    const std::string model = hub + "/models--timm--net/";
    dir.write(model + "refs/main", "c0ffee");
    dir.write(model + "blobs/" + file + ".blob", weights);
    fs::create_directories(dir / (model + "snapshots/c0ffee"));
    fs::create_symlink("../../blobs/" + file + ".blob", dir / (model + "snapshots/c0ffee/" + file));
  }

  static std::string config_of(const std::string& location) {
    return read_file(fs::path(fetch(location)).replace_filename("config.json"));
  }
};

TEST_F(Hub, EachRevisionHasItsOwnFiles) {
  for (const char* revision : {"main", "v1.0", "refs%2Fpr%2F3"}) serve_model(revision);
  EXPECT_EQ(config_of("hf://timm/net"), "main");
  EXPECT_EQ(config_of("hf://timm/net@v1.0"), "v1.0");
  EXPECT_EQ(config_of("hf://timm/net@refs/pr/3"), "refs%2Fpr%2F3");
  EXPECT_EQ(fetch("hf://timm/net@refs%2Fpr%2F3"), fetch("hf://timm/net@refs/pr/3"));
  EXPECT_EQ(fetch("hf://timm/net@main"), fetch("hf://timm/net"));
  for (const char* wrong : {"hf://timm/net@", "hf://timm/net@../x", "hf://timm/net@a@b", "hf://"})
    EXPECT_THAT(refusal(wrong), HasSubstr("hf://OWNER/NAME@REVISION"));
}

TEST_F(Hub, ItsClientsCacheIsUsedWhereverThatIs) {
  setenv("HOME", dir.path().c_str(), 1);
  setenv("HF_HUB_OFFLINE", "Yes", 1);
  const auto expect_found_in = [&](const std::string& hub) {
    EXPECT_THAT(refusal("hf://timm/net"), HasSubstr("HF_HUB_OFFLINE is set"));
    for (const char* file : {"model.safetensors", "config.json"}) cache_in(hub, file);
    for (const char* location : {"hf://timm/net", "hf://timm/net@c0ffee"})
      EXPECT_EQ(fetch(location), dir / (hub + "/models--timm--net/snapshots/c0ffee/model.safetensors"));
  };
  expect_found_in("cache/huggingface/hub");
  setenv("HF_HOME", "~/home", 1);
  expect_found_in("home/hub");
  setenv("HF_HUB_CACHE", (dir / "shared").c_str(), 1);
  expect_found_in("shared");
  EXPECT_THAT(refusal("hf://timm/net@other"), HasSubstr("HF_HUB_OFFLINE is set"));
  EXPECT_THAT(server.requests(), testing::IsEmpty());
}

TEST_F(Hub, OnlyWhatItsCacheLacksIsDownloaded) {
  cache_in("cache/huggingface/hub", "model.safetensors");
  serve_model("c0ffee");
  EXPECT_EQ(config_of("hf://timm/net"), "c0ffee");
  EXPECT_EQ(server.requests().size(), 1);
  fs::remove_all(dir / "cache/huggingface");
  serve_model("main");
  EXPECT_EQ(read_file(fetch("hf://timm/net")), weights);
  EXPECT_EQ(config_of("hf://timm/net"), "main") << "the config goes with the weights";
}

TEST_F(Hub, AConfigIsOptionalAndWeightsAreNot) {
  server.serve("/timm/net/resolve/main/model.safetensors", weights);
  for (int run = 0; run < 2; ++run) EXPECT_EQ(read_file(fetch("hf://timm/net")), weights);
  EXPECT_EQ(server.requests().size(), 2);
  EXPECT_THAT(refusal("hf://timm/other"), AllOf(HasSubstr("pytorch_model.bin"), Not(HasSubstr("Without a network"))));
}

TEST_F(Hub, ItsRateLimitIsWaitedFor) {
  const auto limited = [](int seconds) {
    return fmt::format("429 Too Many\r\nRateLimit: \"resolvers\";r=0;t={}\r\n\r\n", seconds);
  };
  server.answer_in_turn("/timm/net/resolve/main/model.safetensors", {limited(1), "408 Timeout\r\n\r\n", limited(900)});
  EXPECT_THAT(log_of([&] { EXPECT_THAT(refusal("hf://timm/net"), HasSubstr("come back in 901 s")); }),
              AllOf(HasSubstr("429. Trying again in 2 s"), HasSubstr("408. Trying again")));
}

TEST_F(Hub, TheTokenGoesToItAlone) {
  WebServer store;
  dir.write("cache/huggingface/token", "hf_saved\n");
  server.answer_in_turn("/timm/net/resolve/main/model.safetensors", {"401 Unauthorized\r\n\r\n"});
  EXPECT_THAT(refusal("hf://timm/net"), AllOf(HasSubstr("needs an HF_TOKEN"), Not(HasSubstr("hf_saved"))));
  EXPECT_THAT(server.requests().back(), HasSubstr("Authorization: Bearer hf_saved\r\n"));

  setenv("HF_TOKEN", "hf_given\n", 1);
  server.redirect("/timm/net/resolve/main/model.safetensors", store.serve("/blob", weights));
  server.redirect("/timm/net/resolve/main/config.json", server.serve("/moved", "{}"));
  fetch("hf://timm/net");
  EXPECT_THAT(server.requests().back(), AllOf(HasSubstr("GET /moved"), HasSubstr("Bearer hf_given\r\n")));
  EXPECT_THAT(store.requests(), ElementsAre(Not(HasSubstr("hf_"))));
  fetch(server.serve("/plain.pdparams", weights));
  EXPECT_THAT(server.requests().back(), Not(HasSubstr("hf_")));

  setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", 1);
  refusal("hf://timm/public");
  EXPECT_THAT(server.requests().back(), AllOf(HasSubstr("GET /timm/public"), Not(HasSubstr("hf_"))));
  unsetenv("HF_HUB_DISABLE_IMPLICIT_TOKEN");

  setenv("HF_TOKEN", "hf_a\r\nOther: header", 1);
  EXPECT_THAT(refusal("hf://timm/other"), HasSubstr("Set HF_TOKEN to the token alone"));
}

}  // namespace
}  // namespace dyseg::test

// Ranges, validators and Retry-After follow RFC 9110.
#include <algorithm>
#include <array>
#include <exception>
#include <filesystem>
#include <fstream>
#include <memory>
#include <thread>

#include <curl/curl.h>

#include <dyseg/engine/weights/fetch/fetch.h>
#include <dyseg/framework/error.h>
#include <dyseg/framework/support/log.h>
#include <dyseg/framework/support/text.h>

namespace dyseg {
namespace {

namespace fs = std::filesystem;

constexpr int kPartialContent = 206;
constexpr int kRequestTimeout = 408;
constexpr int kRangeNotSatisfiable = 416;
constexpr int kTooManyRequests = 429;

/// The first bytes of a file, and the server's tag of the version that they are from.
class Beginning {
 public:
  explicit Beginning(const std::string& target) : path_(target + ".partial"), tag_path_(target + ".partial.etag") {
    std::getline(std::ifstream(tag_path_), tag_);
    if (tag_.empty() || !fs::exists(path_)) drop();
  }

  const std::string& tag() const { return tag_; }
  int64_t size() const { return fs::exists(path_) ? static_cast<int64_t>(fs::file_size(path_)) : 0; }

  void drop() {
    tag_.clear();
    for (const std::string& path : {tag_path_, path_}) fs::remove(path);
  }

  void start(const std::string& tag) {
    drop();
    write_file(path_, "");
    if (tag.starts_with('"')) write_file(tag_path_, tag_ = tag);  // A weak tag does not promise the same bytes.
  }

  void append(std::string_view bytes) const { append_to_file(path_, bytes); }

  void become(const std::string& target) {
    move_durably(path_, target);
    drop();
  }

 private:
  std::string path_, tag_path_, tag_;
};

/// One request, with its redirects.
class Attempt {
 public:
  Attempt(const Download& download, Beginning& file) : download_(download), file_(file), done_(file.size()) {
    set_options();
    code_ = curl_easy_perform(handle_.get());
    if (error_) std::rethrow_exception(error_);
    if (code_ == CURLE_OK && !has_body_) failure_ = "the server sent no file";
    if (code_ == CURLE_OK && total_ > 0 && done_ != total_) {
      failure_ = fmt::format("{} bytes came, where {} were announced", done_, total_);
      code_ = CURLE_PARTIAL_FILE;
    }
    if (failure_.empty() && code_ != CURLE_OK)
      failure_ = reason_[0] != '\0' ? reason_.data() : curl_easy_strerror(code_);
  }

  DownloadFailure failure() const { return {failure_, static_cast<int>(info<CurlLong>(CURLINFO_RESPONSE_CODE))}; }
  /// Hugging Face says so in RateLimit: "resolvers";r=0;t=SECONDS, of which its own client waits one more.
  int64_t seconds_asked_for() const {
    int64_t seconds = info<curl_off_t>(CURLINFO_RETRY_AFTER);
    for (const std::string& part : split(failure().status == kTooManyRequests ? header("RateLimit") : "", ";")) {
      const std::string_view item = trim(part);
      const auto until_reset = item.starts_with("t=") ? parse_integer(item.substr(2)) : std::nullopt;
      if (until_reset) seconds = std::max(seconds, std::min<int64_t>(*until_reset, INT32_MAX) + 1);
    }
    return seconds;
  }
  bool spoils_beginning() const {
    return is_other_version_ || failure().status == kRangeNotSatisfiable || (total_ > 0 && done_ > total_);
  }
  bool found_no_server() const { return !has_body_ && failure().status == 0 && !was_cut(); }

  bool may_pass() const {
    return spoils_beginning() || was_cut() || failure().status == kRequestTimeout ||
           failure().status == kTooManyRequests || failure().status >= 500;
  }

 private:
  using CurlLong = long;  // NOLINT(google-runtime-int)

  bool was_cut() const {
    const bool stalled = code_ == CURLE_OPERATION_TIMEDOUT && info<curl_off_t>(CURLINFO_PRETRANSFER_TIME_T) > 0;
    return stalled || std::ranges::count(std::array{CURLE_PARTIAL_FILE, CURLE_RECV_ERROR, CURLE_SEND_ERROR,
                                                    CURLE_GOT_NOTHING, CURLE_HTTP2, CURLE_HTTP2_STREAM},
                                         code_) > 0;
  }

  template <class Number>
  Number info(CURLINFO what) const {
    Number number = 0;
    curl_easy_getinfo(handle_.get(), what, &number);
    return number;
  }

  /// Of the answer to the request with that number; -1 is the last.
  std::string header(const char* name, int request = -1) const {
    curl_header* found = nullptr;
    return curl_easy_header(handle_.get(), name, 0, CURLH_HEADER, request, &found) == CURLHE_OK ? found->value : "";
  }

  void set_options() {
    CURL* handle = handle_.get();
    curl_easy_setopt(handle, CURLOPT_URL, download_.url.c_str());
    curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(handle, CURLOPT_REDIR_PROTOCOLS_STR, download_.url.starts_with("https:") ? "https" : "http,https");
    curl_easy_setopt(handle, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(handle, CURLOPT_MAXREDIRS, 10L);
    curl_easy_setopt(handle, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "dyseg");
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, 20L);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);  // Bytes a second, over the next option's seconds.
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, 120L);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, reason_.data());
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, this);
    if (const char* bundle = std::getenv("CURL_CA_BUNDLE")) curl_easy_setopt(handle, CURLOPT_CAINFO, bundle);
    if (!download_.token.empty()) {  // libcurl withholds it after a redirect to another host, port or protocol.
      curl_easy_setopt(handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      curl_easy_setopt(handle, CURLOPT_XOAUTH2_BEARER, download_.token.c_str());
    }
    // Without If-Range, which not every file store heeds. The answer's tag tells as much.
    if (done_ > 0) curl_easy_setopt(handle, CURLOPT_RANGE, fmt::format("{}-", done_).c_str());
  }

  /// False if the body does not go with what has arrived before.
  bool start_body() {
    has_body_ = true;
    total_ = std::max<int64_t>(info<curl_off_t>(CURLINFO_CONTENT_LENGTH_DOWNLOAD_T), 0);
    if (failure().status == kPartialContent) {
      const std::string range = header("Content-Range");
      total_ = parse_integer(range.substr(range.find('/') + 1)).value_or(0);
      is_other_version_ = header("ETag") != file_.tag() || !range.starts_with(fmt::format("bytes {}-", done_));
      if (is_other_version_) failure_ = "the file has changed on the server";
    } else {
      file_.start(header("ETag"));
      done_ = 0;
    }
    // Hugging Face states the size in the redirect to its file store.
    for (int request = 0; request <= info<CurlLong>(CURLINFO_REDIRECT_COUNT); ++request)
      total_ = parse_integer(header("X-Linked-Size", request)).value_or(total_);
    return !is_other_version_;
  }

  /// Exceptions must not pass through libcurl.
  static size_t receive(char* bytes, size_t /*one*/, size_t count, void* state) {
    auto& self = *static_cast<Attempt*>(state);
    try {
      if (!self.has_body_ && !self.start_body()) return 0;
      self.file_.append({bytes, count});
      self.download_.progress(self.done_ += static_cast<int64_t>(count), self.total_);
      return count;
    } catch (...) {
      self.error_ = std::current_exception();
      return 0;
    }
  }

  const Download& download_;
  Beginning& file_;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_{curl_easy_init(), curl_easy_cleanup};
  std::array<char, CURL_ERROR_SIZE> reason_{};
  CURLcode code_ = CURLE_OK;
  std::string failure_;
  std::exception_ptr error_;
  int64_t done_, total_ = 0;
  bool has_body_ = false, is_other_version_ = false;
};

}  // namespace

void dyseg_download(const Download& download, DownloadFailure& failure) {
  constexpr int kMostRetries = 4;               // In a row, without getting further.
  constexpr int64_t kLongestWaitSeconds = 301;  // The hub counts in windows of five minutes.
  Beginning file(download.target);
  int64_t furthest = file.size();
  for (int retries = 0;; ++retries) {
    const Attempt attempt(download, file);
    failure = attempt.failure();
    if (failure.reason.empty()) return file.become(download.target);
    if (file.tag().empty() || attempt.spoils_beginning()) file.drop();
    if (file.size() > furthest) retries = 0;
    furthest = std::max(furthest, file.size());
    if (attempt.seconds_asked_for() > kLongestWaitSeconds) {
      failure.reason += fmt::format(", and the server asks to come back in {} s", attempt.seconds_asked_for());
      return;
    }
    // A machine without a network should hear so at once.
    const bool may_pass = attempt.may_pass() || (retries > 0 && attempt.found_no_server());
    if (!may_pass || retries == kMostRetries) return;
    const double seconds = std::max(0.5 * (1 << retries), static_cast<double>(attempt.seconds_asked_for()));
    log_line(LogLevel::OwnWarning,
             fmt::format("The download stopped: {}. Trying again in {} s.", failure.reason, seconds));
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
  }
}

}  // namespace dyseg
